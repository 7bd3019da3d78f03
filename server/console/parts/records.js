// The contents of contracts, checks and bundles, for their own pages and for a run's.

import { BUNDLES, one, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, when } from "../lib/time.js";
import {
  badge,
  block,
  bullets,
  code,
  facts,
  muted,
  part,
  prose,
  risk,
  rows,
  signed,
  words,
} from "./basics.js";
import { paths } from "./call.js";
import { ask, field, select } from "./feedback.js";

const line = (...content) => h("div.line", content);
const more = (...content) =>
  content.some(Boolean) && h("details", h("summary", "Details"), content);

const CHECK_KINDS = { builtin: "Built in", tool_check: "The tool's check" };
const URGENCY = { failed: 2, unknown: 1 };
const urgency = (check) => URGENCY[check.status] ?? 0;

export function checkList(checks) {
  const worstFirst = checks.toSorted((a, b) => urgency(b) - urgency(a));
  return rows(worstFirst, (check) => [
    line(
      badge(check.status),
      h("strong", check.name || check.id),
      check.kind && muted(CHECK_KINDS[check.kind] ?? words(check.kind)),
      !check.required && muted("optional"),
      check.carriedOver && muted("carried over from an earlier round"),
    ),
    prose(check.summary),
    contradiction(check),
    check.error && block(check.error),
    more(
      facts({
        Command: code(check.command),
        "Exit code": check.exitCode,
        Started: when(check.startedAtUtc),
        Ended: when(check.completedAtUtc),
      }),
      block(check.details),
    ),
  ]);
}

export const contradiction = ({ status, exitCode }) =>
  status === "passed" &&
  Boolean(exitCode) &&
  h("p.caution", `It says passed, but its exit code is ${exitCode}.`);

/** A bundle's checks by round, the latest first. A run marks those of its Nth round with "#N". */
export function rounds({ runId, checks }) {
  if (!runId) return [checks];
  const repeated = new Set(checks.map(({ id }) => id.match(/^(.*)#\d+$/)?.[1]));
  const numberOf = (id) => Number(id.match(/#(\d+)$/)?.[1] ?? (repeated.has(id) ? 1 : Infinity));
  const roundOf = ({ id, kind }) => (kind === "undo" ? Infinity : numberOf(id));
  // An undo, or a check that was added by hand, belongs to no round, and stands with the latest.
  const last = Math.max(1, ...checks.map(roundOf).filter(Number.isFinite));
  return Array.from({ length: last }, (_, age) =>
    checks.filter((check) => Math.min(roundOf(check), last) === last - age),
  );
}

export function earlierRound(checks, ...label) {
  return h("details", h("summary", "Earlier: ", label), checkList(checks));
}

export function contractParts(contract, run) {
  const unasked = run?.observed ? "Not enforced" : "Not needed";
  return [
    facts({
      Request: contract.userRequestSummary !== run?.intent && prose(contract.userRequestSummary),
      Approval: [
        contract.approvalRequired === "none" ? unasked : words(contract.approvalRequired),
        contract.approvalReason && muted(" · ", contract.approvalReason),
      ],
    }),
    part(
      "Planned actions",
      rows(contract.plannedActions, (action) => [
        line(
          h("strong", action.title || action.id),
          code(action.toolName),
          risk(action.riskLevel),
          badge(action.status),
        ),
        prose(action.description),
        facts({
          Type: action.actionType,
          Approval: action.requiresApproval && "Needed",
          Expected: action.expectedOutcome,
          Reads: paths(action.readSet),
          Writes: paths(action.writeSet),
        }),
      ]),
    ),
    part("Also reads", paths(beyondActions(contract, "readSet"))),
    part("Also writes", paths(beyondActions(contract, "writeSet"))),
    part(
      "Tools required",
      bullets(contract.toolsRequired, (tool) => [
        code(tool.toolName),
        tool.purpose && [" ", tool.purpose],
        tool.requiresApproval &&
          muted(" Needs approval", tool.approvalScope && ` (${tool.approvalScope})`, "."),
      ]),
    ),
    part("Success criteria", bullets(contract.successCriteria)),
    part(
      "Verification plan",
      bullets(contract.verificationPlan, (step) => [
        step.title || step.id,
        " ",
        code(step.command ?? step.toolName ?? (step.checkName !== step.title && step.checkName)),
        step.kind && muted(" ", CHECK_KINDS[step.kind] ?? words(step.kind), "."),
        !step.required && muted(" Optional."),
        step.expectedSignal && muted(" ", step.expectedSignal),
        step.status && [" ", badge(step.status)],
        step.resultSummary && [" ", step.resultSummary],
      ]),
    ),
    part(
      "Rollback plan",
      bullets(contract.rollbackPlan, (step) => [
        step.title || step.id,
        " ",
        code(step.target ?? step.toolName),
        step.description && muted(" ", step.description),
        step.status && [" ", badge(step.status)],
      ]),
    ),
    part(
      "Constraints",
      bullets(contract.constraints, ({ text, scope }) => [text, scope && muted(" (", scope, ")")]),
    ),
    assumptions(contract.assumptions),
  ];
}

function beyondActions(contract, set) {
  const listed = new Set(
    contract.plannedActions.flatMap((action) => action[set]).map((one) => JSON.stringify(one)),
  );
  return contract[set].filter((resource) => !listed.has(JSON.stringify(resource)));
}

function assumptions(list) {
  return part(
    "Assumptions",
    bullets(list, ({ text, verified, evidenceItemId }) => [
      text,
      muted(verified ? " (verified)" : " (not verified)"),
      evidenceItemId && muted(" See item ", code(evidenceItemId)),
    ]),
  );
}

export function evidenceParts(bundle) {
  return [
    rows(bundle.items, (item) => [
      line(
        h("strong", item.title || item.id),
        muted(words(item.kind)),
        badge(item.status),
        h("span.end", when(item.createdAtUtc)),
      ),
      prose(item.summary),
      more(
        facts({
          Id: code(item.id),
          Tool: code(item.toolName),
          Call: code(item.toolCallId),
          "Runtime event": code(item.runtimeEventId),
          "Audit event": code(item.auditEventId),
          Input: block(item.inputSummary),
          Output: block(item.outputSummary),
          Error: block(item.errorSummary),
        }),
        block(item.redactedPayload),
        facts([...Object.entries(item.source ?? {}), ...Object.entries(item.metadata)]),
      ),
    ]),
    part(
      "Risks",
      bullets(bundle.risks, (note) => [
        note.riskLevel !== "unknown" && [risk(note.riskLevel), " "],
        note.description,
        note.mitigation && muted(" Mitigation: ", note.mitigation),
        note.accepted &&
          muted(
            " Accepted",
            note.acceptedBy && ` by ${note.acceptedBy}`,
            note.acceptedAtUtc && [", ", when(note.acceptedAtUtc)],
            ".",
          ),
      ]),
    ),
    part(
      "Not tested",
      bullets(bundle.untestedAreas, (area) => [
        risk(area.riskLevel) && [risk(area.riskLevel), " "],
        area.description,
        area.reason && muted(" ", area.reason),
      ]),
    ),
    assumptions(bundle.assumptions),
  ];
}

export function reviewList(bundle) {
  return rows(bundle.humanReviews, (review) => [
    line(
      badge(review.decision),
      h("strong", signed(review.reviewer, review.claimedReviewer)),
      h("span.end", ago(review.reviewedAtUtc)),
    ),
    prose(review.notes),
  ]);
}

export function askForReview({ id, title }) {
  const decisions = [
    ["accepted", "Accepted"],
    ["needs_changes", "Needs changes"],
    ["rejected", "Rejected"],
  ];
  ask({
    title: "Add a review",
    subject: [h("strong", title), muted(id)],
    id,
    body: [
      h("p.muted", "A review is added to the evidence under your name. It changes no run."),
      field("Decision", select({ name: "decision" }, decisions)),
      field("Notes", h("textarea", { name: "notes", rows: 3 })),
    ],
    confirm: "Save review",
    submit: (form) => post(`${one(BUNDLES, id)}/reviews`, Object.fromEntries(form)),
  });
}
