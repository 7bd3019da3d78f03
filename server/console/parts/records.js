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

const URGENCY = { failed: 2, unknown: 1 };
const urgency = (check) => URGENCY[check.status] ?? 0;

export function checkList(checks) {
  const worstFirst = checks.toSorted((a, b) => urgency(b) - urgency(a));
  return rows(worstFirst, (check) => [
    line(
      badge(check.status),
      h("strong", check.name || check.id),
      !check.required && muted("optional"),
    ),
    prose(check.summary),
    check.error && block(check.error),
    more(
      facts({ Command: code(check.command), "Exit code": check.exitCode }),
      block(check.details),
    ),
  ]);
}

export function contractParts(contract) {
  const assumed = assumptions(contract.assumptions);
  return [
    facts({
      Request: prose(contract.userRequestSummary),
      Approval: [
        contract.approvalRequired === "none" ? "Not needed" : words(contract.approvalRequired),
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
          Expected: action.expectedOutcome,
          Reads: paths(action.readSet),
          Writes: paths(action.writeSet),
        }),
      ]),
    ),
    part("Also reads", paths(beyondActions(contract, "readSet"))),
    part("Also writes", paths(beyondActions(contract, "writeSet"))),
    part("Success criteria", bullets(contract.successCriteria)),
    part(
      "Verification plan",
      bullets(contract.verificationPlan, (step) => [
        step.title || step.id,
        " ",
        code(step.command),
        step.expectedSignal && muted(" ", step.expectedSignal),
      ]),
    ),
    part(
      "Rollback plan",
      bullets(contract.rollbackPlan, (step) => [
        step.title || step.id,
        " ",
        code(step.target),
        step.description && muted(" ", step.description),
      ]),
    ),
    part(
      "Constraints",
      bullets(contract.constraints, (constraint) => constraint.text),
    ),
    assumed,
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
    bullets(list, ({ text, verified }) => [
      text,
      muted(verified ? " (verified)" : " (not verified)"),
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
          Tool: code(item.toolName),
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
        note.accepted && muted(" Accepted", note.acceptedBy && ` by ${note.acceptedBy}`, "."),
      ]),
    ),
    part(
      "Not tested",
      bullets(bundle.untestedAreas, (area) => [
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

export function askForReview(bundleId) {
  const decisions = [
    ["accepted", "Accepted"],
    ["needs_changes", "Needs changes"],
    ["rejected", "Rejected"],
  ];
  ask({
    title: "Add a review",
    body: [
      h("p.muted", "A review is added to the evidence under your name. It changes no run."),
      field("Decision", select({ name: "decision" }, decisions)),
      field("Notes", h("textarea", { name: "notes", rows: 3 })),
    ],
    confirm: "Save review",
    submit: (form) => post(`${one(BUNDLES, bundleId)}/reviews`, Object.fromEntries(form)),
  });
}
