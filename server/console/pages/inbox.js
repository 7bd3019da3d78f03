// Requests for approval. The open request is the one in the address, and only the reader changes
// that: whatever happens to the list, a key press cannot reach a request that they have not opened.

import { here, href } from "../lib/address.js";
import { get, isOperator, one, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, left } from "../lib/time.js";
import {
  badge,
  code,
  empty,
  facts,
  heading,
  link,
  muted,
  prose,
  risk,
  whoFacts,
} from "../parts/basics.js";
import { caller, isUndecided, paths, runsIn, standing, status } from "../parts/call.js";
import { decisionForm } from "../parts/decision.js";
import { cautions } from "../parts/files.js";
import { partOf, work } from "../parts/plan.js";

// As in inbox.css: below this, the list and the request take turns on the screen.
const SIDE_BY_SIDE = matchMedia("(min-width: 56rem)");

export async function inboxPage({ id }, pending) {
  const { items, nextCursor } = await pending;
  // Oldest first, so that a new request moves no other.
  const queue = items.toReversed();
  if (!id && queue.length && SIDE_BY_SIDE.matches && here().section === "inbox") {
    id = here().id ?? queue[0].id;
    history.replaceState(null, "", href("inbox", id));
  }
  const detail = id && (await get(`${one(RUNS, id)}/detail`));
  const title = heading("Inbox", "Calls that wait for a person's decision, oldest first.");
  if (!detail && !queue.length) {
    return [
      title,
      h(
        "div.card",
        empty(
          "Nothing is waiting.",
          "When an agent needs approval, its request appears here at once.",
        ),
      ),
    ];
  }
  return [
    title,
    h(
      detail ? "div.inbox.opened" : "div.inbox",
      h(
        "div.queue",
        h(
          "nav.card.flush",
          { "aria-label": "Requests" },
          queue.length
            ? h(
                "ul",
                queue.map((request) => entry(request, id)),
              )
            : empty("Nothing else is waiting."),
        ),
        nextCursor &&
          h("p.muted", "These are the newest. Older requests appear as you decide them."),
        keyHelp(),
      ),
      detail && pane(detail, queue),
    ),
  ];
}

function entry(request, openId) {
  return h(
    "li",
    { key: request.id },
    h(
      "a",
      { href: href("inbox", request.id), "aria-current": request.id === openId && "true" },
      h("div.line", code(request.toolName), h("span.end", risk(request.riskLevel))),
      h("div.goal", request.goal),
      h(
        "div.line.muted",
        h(
          "span",
          request.actorId ?? request.sourceSessionId ?? "Unnamed caller",
          ` · ${request.callerState}`,
        ),
        h("span.end", left(request.expiresAtUtc)),
      ),
    ),
  );
}

function pane(detail, queue) {
  const { run, contract } = detail;
  const open = isUndecided(run);
  // A step shares its plan's contract, of which one action is its own.
  const action = run.position && contract.plannedActions[run.position - 1];
  const { readSet, writeSet } = action || contract;
  const planned = contract.verificationPlan.filter(
    (step) => !action || step.actionId === action.id,
  );
  const next = queue.find((request) => request.id !== run.id);
  return h(
    "article.card.request",
    { key: run.id },
    h("a.back", { href: href("inbox") }, "← All requests"),
    h(
      "div.line",
      code(run.toolName),
      risk(run.riskLevel),
      status(run),
      h("span.end", link("runs", run.id, "Open the run")),
    ),
    h("h2", run.goal),
    !open &&
      h(
        "div.outcome",
        { key: "outcome", role: "status" },
        standing(run),
        next && h("a", { href: href("inbox", next.id) }, "Next request →"),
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
        Repeats: link("runs", run.previousRunId),
        Reads: paths(readSet),
        Writes: paths(writeSet),
        Checks: open && checks(planned),
      }),
    ),
    work(detail),
    open && cautions(run),
    open && decisionForm(detail),
  );
}

function checks(verificationPlan) {
  if (!verificationPlan.length)
    return [badge("warning", "None"), " ", muted("Its effect will not be checked.")];
  return verificationPlan.map((step) => h("div", step.title || step.id));
}

function keyHelp() {
  const key = (name) => h("kbd", name);
  return h(
    "div.keys",
    h("p", key("j"), " ", key("k"), " next, previous"),
    isOperator() && [
      h("p", key("a"), " then ", key("Enter"), " approve"),
      h("p", key("r"), " then ", key("Ctrl+Enter"), " reject, with a reason"),
    ],
  );
}

export function inboxKeys(event) {
  const typing = event.target.closest?.("input, textarea, select, dialog");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || !document.querySelector(".inbox"))
    return;
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  // While another request is loading, the one on the screen is no longer the one that is meant.
  else if (document.querySelector(".request")?.key !== here().id) return;
  else if (event.key === "a") document.querySelector(".decision .approve")?.focus();
  else if (event.key === "r") document.querySelector(".decision textarea")?.focus();
  else return;
  event.preventDefault();
}

function step(by) {
  const entries = [...document.querySelectorAll(".queue li")];
  const index = entries.findIndex((item) => item.key === here().id);
  const next = entries[index < 0 ? 0 : index + by];
  if (!next) return;
  document.activeElement.blur();
  next.scrollIntoView({ block: "nearest" });
  location.hash = href("inbox", next.key);
}

/** Other calls name their files in full, under Reads and Writes. */
function isCommand(action) {
  return action.actionType?.toLowerCase() === "shell";
}
