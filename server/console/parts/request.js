// The run that is open in the inbox, shown whole.

import { h } from "../lib/dom.js";
import { ago, left } from "../lib/time.js";
import { actionButtons } from "./actions.js";
import { badge, code, facts, link, muted, prose, risk, whoFacts } from "./basics.js";
import { caller, isUndecided, observedBadge, paths, runsIn, standing, status } from "./call.js";
import { decisionForm } from "./decision.js";
import { cautions, voided } from "./files.js";
import { editNote, grounds, intent } from "./grounds.js";
import { partOf, work } from "./plan.js";

/** `back` and `next` are the addresses of the list and of the request after this one. */
export function requestPane(detail, back, next) {
  const { run, contract } = detail;
  const open = isUndecided(run);
  // A step shares its plan's contract, of which one action is its own.
  const action = run.position && contract.plannedActions[run.position - 1];
  const { readSet, writeSet } = action || contract;
  const planned = contract.verificationPlan.filter(
    (step) => !action || step.actionId === action.id,
  );
  return h(
    "article.card.request",
    { key: run.id },
    h("a.back", { href: back }, "← All requests"),
    h(
      "div.line",
      code(run.toolName),
      risk(run.riskLevel),
      status(run),
      observedBadge(run),
      h("span.end", link("runs", run.id, "Open the run")),
    ),
    h("h2", run.goal),
    voided(detail),
    !open &&
      h(
        "div.outcome",
        { key: "outcome", role: "status" },
        standing(run),
        h(
          "div.actions",
          detail.actions.includes("resolve") && actionButtons(detail),
          next && h("a.next", { href: next }, "Next request →"),
        ),
      ),
    h(
      "div",
      { key: "facts" },
      facts({
        "Why it asks": prose(run.approvalReason),
        Caller: open && caller(detail.callerState),
        Time: open && [left(run.expiresAtUtc), muted(" · asked ", ago(run.startedAtUtc))],
        ...whoFacts(run),
        "Runs in": detail.contract.plannedActions.some(isCommand) && runsIn(run),
        Plan: partOf(run),
        Task: link("reports", run.taskId),
        Repeats: link("runs", run.previousRunId),
        Reads: paths(readSet),
        Writes: paths(writeSet),
        Checks: open && checks(planned),
      }),
    ),
    intent(run),
    editNote(run),
    work(detail),
    grounds(detail),
    open && cautions(detail),
    open && decisionForm(detail),
  );
}

function checks(verificationPlan) {
  if (!verificationPlan.length)
    return [badge("warning", "None"), " ", muted("Its effect will not be checked.")];
  return verificationPlan.map((step) => h("div", step.title || step.id));
}

/** Other calls name their files in full, under Reads and Writes. */
function isCommand(action) {
  return action.actionType?.toLowerCase() === "shell";
}
