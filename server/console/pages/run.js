// One run: how it stands, how it got there, and what an operator can do about it.

import { download, get, isOperator, one, readRun, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, left, when } from "../lib/time.js";
import { actionButtons } from "../parts/actions.js";
import {
  badge,
  button,
  card,
  code,
  facts,
  heading,
  link,
  muted,
  prose,
  risk,
  rows,
  whoFacts,
  words,
} from "../parts/basics.js";
import {
  caller,
  decisionBadge,
  isUndecided,
  observedBadge,
  runsIn,
  standing,
  status,
  toneOf,
} from "../parts/call.js";
import { decisionForm } from "../parts/decision.js";
import { diagram } from "../parts/diagram.js";
import { attempt } from "../parts/feedback.js";
import { cautions, voided } from "../parts/files.js";
import { editNote, grounds, intent } from "../parts/grounds.js";
import { partOf, work } from "../parts/plan.js";
import {
  askForReview,
  checkList,
  contractParts,
  earlierRound,
  evidenceParts,
  reviewList,
} from "../parts/records.js";
import { undoReport } from "../parts/undo.js";

const EVENTS = {
  requested: "Approval requested",
  attached: "A caller took to waiting",
  started: "Started",
  reported: "Tool reported",
  rechecking: "Checked again",
  heard: "The caller was told",
  released: "The caller left",
  undoing: "Undo under way",
  rolled_back: "Undone",
  appended: "Evidence added",
  voted: "Vote cast",
  edited: "Arguments changed",
};
// It judges how the tool was declared, and says nothing of this call. The bundle's page has it.
const COMPLETENESS = "contract_completeness";

let machine;

export async function runPage({ id }) {
  const detail = await readRun(id);
  machine ??= await get("admin/harness/pev/machine");
  const { run, contract, bundle, journal } = detail;
  const open = isUndecided(run);
  return [
    heading(
      run.goal,
      [
        detail.subject && h("code.clamped", detail.subject),
        h("div.line", status(run), observedBadge(run), risk(run.riskLevel), code(run.toolName)),
      ],
      run.kind !== "call" && link("reports", id, "Its report"),
      actionButtons(detail),
    ),
    voided(detail),
    !open && standing(run),
    card(
      "Path",
      diagram(
        machine.transitions,
        journal.flatMap((entry) => entry.event.states),
        toneOf(run),
      ),
    ),
    h(
      "div.columns",
      { key: "columns" },
      h(
        "div",
        card(
          words(run.kind),
          open &&
            facts({
              "Why it asks": prose(run.approvalReason),
              Caller: caller(detail.callerState),
              Time: left(run.expiresAtUtc),
            }),
          intent(run),
          editNote(run),
          work(detail),
          grounds(detail),
          open && cautions(detail),
          open && decisionForm(detail),
        ),
        card("Undo", undoReport(run)),
        card("Checks", verification(run)),
        card("Contract", contractParts(contract, run)),
        card("Evidence", bundle && evidenceParts(bundle)),
      ),
      h(
        "div",
        card("Timeline", timeline(journal, run)),
        card(
          "Decisions",
          rows(detail.ledger.toReversed(), (entry) => [
            h(
              "div.line",
              decisionBadge(entry),
              link("ledger", entry.id, entry.decidedBy ?? entry.id),
            ),
            prose(entry.decisionReason),
          ]),
        ),
        card(
          "Reviews",
          bundle && [
            reviewList(bundle),
            isOperator() && button("Add a review…", () => askForReview(bundle)),
          ],
        ),
        card(
          "About",
          about(run),
          button("Receipt", () =>
            attempt(() => download(`${one(RUNS, id)}/receipt`, `${id}.receipt.json`)),
          ),
        ),
      ),
    ),
  ];
}

function verification(run) {
  const telling = (checks) => checks.filter(({ id }) => id !== COMPLETENESS);
  return (
    run.verification && [
      prose(run.verification.summary),
      checkList(telling(run.verification.checks)),
      run.earlierVerifications
        .toReversed()
        .map(({ checks, status, completedAtUtc }) =>
          earlierRound(telling(checks), badge(status), " ", when(completedAtUtc)),
        ),
    ]
  );
}

function timeline(journal, run) {
  const names = {
    ...EVENTS,
    ...(run.kind !== "call" && { reported: "Work ended" }),
    ...(run.status === "verified" && toneOf(run) !== "good" && { verified: "Ended" }),
  };
  const start = journal.length && Date.parse(journal[0].event.atUtc);
  return (
    journal.length > 0 &&
    h(
      "ol.timeline",
      journal.map(({ seq, event }, index) =>
        h(
          "li",
          { key: seq },
          h(
            "div",
            h("strong", names[event.kind] ?? words(event.kind)),
            event.by && ` by ${event.by}`,
          ),
          muted(
            index
              ? `after ${duration(Math.max(0, Date.parse(event.atUtc) - start) / 1000)}`
              : when(event.atUtc),
          ),
        ),
      ),
    )
  );
}

function about(run) {
  return facts({
    ...whoFacts(run),
    "Runs in": runsIn(run),
    "Tool ran": words(run.toolRan),
    "Exit code": run.outcome?.exitCode,
    Took: run.outcome && duration(run.outcome.durationMs / 1000),
    Run: code(run.id),
    Call: code(run.callId),
    Trace: code(run.traceId),
    Plan: partOf(run),
    Task: link("reports", run.taskId),
    Repeats: link("runs", run.previousRunId),
    Contract: link("contracts", run.harnessContractId),
    Bundle: link("bundles", run.evidenceBundleId),
  });
}
