// What a run asks for, and how it stands.

import { h } from "../lib/dom.js";
import { hasUnseen, reveal } from "../lib/reveal.js";
import { left } from "../lib/time.js";
import {
  badge,
  block,
  bullets,
  code,
  count,
  muted,
  notice,
  part,
  prose,
  tone,
  words,
} from "./basics.js";

const FORMS = {
  described: "Not JSON, so this describes the value.",
  redacted: "Secrets are masked here. The tool gets them whole.",
  preview: "Shortened: only the start of this value was recorded.",
};
const CALLERS = {
  waiting: "The agent is waiting for an answer.",
  parked: "The call runs when the agent makes it again.",
  gone: "The agent has stopped. The call runs if it is made again.",
};
const FAILURES = { tool_failed: "Tool error", check_failed: "Failed its checks" };
const ENDINGS = {
  rejected_by_person: (run) => `Rejected by ${run.decidedBy}. The tool did not run.`,
  denied_by_rule: () => "Denied by a rule. The tool did not run.",
  expired: () => "The request expired. The tool did not run.",
  cancelled_by_operator: (run) => `Cancelled by ${run.decidedBy}.`,
  undone: ({ undo }) => (undo ? `Undone by ${undo.by}.` : "Undone."),
  stale_target: () => "Its target changed while it waited. The tool did not run.",
  resolved: (run) => `${run.resolvedBy ?? run.decidedBy} resolved this run as ${run.resolution}.`,
};

export const isUndecided = (run) => run.status === "awaiting_approval" && !run.approved;
export const caller = (state) => [badge(state), " ", muted(CALLERS[state])];

/** What a relative path or a command means depends on it. */
export const runsIn = ({ directory, host }) =>
  directory && [code(directory), host && muted(" on ", host)];

/** For a dialog: the run that it is about. Takes a run's detail. */
export const named = ({ run, subject }) => [
  h("strong", run.goal),
  subject && h("code.clamped", subject),
  muted(run.id, run.sourceSessionId && ` in session ${run.sourceSessionId}`),
];

export function status(run) {
  if (run.status === "failed") return badge("failed", FAILURES[run.reasonCode]);
  return badge(
    run.status,
    run.status === "awaiting_approval" && run.approved ? "Approved, not started" : null,
  );
}

/** What a ledger entry decided. A resolution is stored as an approval or a rejection. */
export function decisionBadge({ decision, source, runId }) {
  if (runId && source === "evidence_review")
    return badge(decision, `Resolved as ${decision === "approved" ? "verified" : "failed"}`);
  return badge(decision, runId && decision === "revoked" ? "Cancelled or undone" : null);
}

/** The warning that goes wherever such a run's outcome is shown. */
export function unchecked({ verification, outcome }) {
  const applies = verification?.effectChecked === false && outcome && outcome.error === null;
  return applies && h("p.unchecked", "The tool reported success; its effect was not checked.");
}

/** `value.json` is text from the server, as JSON.parse would round numbers and reorder keys. */
function shownValue({ name, json, fidelity }) {
  const isText = json.startsWith('"');
  const text = isText ? JSON.parse(json) : json;
  const lines = text.replace(/\n$/, "").split("\n").length;
  const size = [lines > 1 && count(lines, "line"), count([...text].length, "character")];
  // The size of a masked or shortened text is not that of the value.
  const about = fidelity ? [fidelity.form === "path" ? "path" : "text"] : ["text", ...size];
  return h(
    "div.value",
    h("div.value-head", code(name), muted(isText ? about.filter(Boolean).join(", ") : "JSON")),
    isText ? h("pre.marked", reveal(text, { lines: true })) : block(text),
    hasUnseen(text) &&
      h("p.caution", "Holds control or invisible characters, shown as highlighted codes."),
    fidelityNote(fidelity),
  );
}

export function fidelityNote(fidelity) {
  const size = fidelity?.size && ` It has ${count(fidelity.size, "byte")}.`;
  const note = FORMS[fidelity?.form];
  return note && h("p.muted", note, size);
}

export function argumentList(values) {
  return values.length ? values.map(shownValue) : h("p.muted", "None are on record.");
}

export function result({ result: value }) {
  return value && part("Result", shownValue({ ...value, name: null }));
}

export function paths(resources) {
  return bullets(resources, (resource) => [
    code(resource.path ?? resource.key ?? resource.id ?? resource.kind),
    resource.scope && muted(" (", resource.scope, ")"),
    resource.description && muted(" ", resource.description),
    resource.isSensitive && [" ", badge("warning", "Sensitive")],
  ]);
}

/** How a run that needs no decision stands, and what to do about it. */
export function standing(run) {
  const ending = ENDINGS[run.reasonCode]?.(run);
  const reason = run.reasonCode === "undone" ? run.undo?.reason : run.reason;
  const byPerson = run.approved && !ending;
  // What the checks warn of is shown with the checks.
  const warnings = run.warnings.filter((text) => !run.verification?.risks.includes(text));
  return notice(
    tone(run.status),
    h("p", h("strong", ending ?? headline(run))),
    unchecked(run),
    run.prunedAtUtc && h("p", "Its arguments, result and evidence have been pruned."),
    run.outcome?.error && block(run.outcome.error),
    byPerson && run.decidedBy && h("p", `Approved by ${run.decidedBy}.`),
    reason && h("blockquote", prose(reason)),
    run.status === "awaiting_approval" && h("p", "The approval has ", left(run.expiresAtUtc), "."),
    [...warnings, ...run.recommendations].map(prose),
  );
}

/** Why a run that a person could have decided is no longer theirs to decide. */
export function whoDecided(run) {
  if (run.approved && !ENDINGS[run.reasonCode]) return `Approved by ${run.decidedBy}.`;
  return ENDINGS[run.reasonCode]?.(run) ?? headline(run);
}

/** What went wrong, in the words of the tool or of the checks. */
export function failure(run) {
  if (!["failed", "escalated", "rejected", "rolled_back"].includes(run.status)) return null;
  if (run.outcome?.error) return run.outcome.error;
  const bad = (check) => check.required && ["failed", "unknown"].includes(check.status);
  const check = run.verification?.checks.find(bad);
  if (check) return `${check.name || check.id}: ${check.summary}`;
  return run.status === "rejected" ? run.reason : null;
}

function headline(run) {
  const ended = run.reasonCode
    ? `${words(run.status)}: ${run.reasonCode.replaceAll("_", " ")}.`
    : `${words(run.status)}.`;
  return (
    {
      awaiting_approval: "It starts when its caller picks it up.",
      executing: run.kind === "plan" ? "The plan is under way." : "The tool is running.",
      verifying: "The checks are running.",
      verified: "Verified.",
      failed: run.verification?.summary,
    }[run.status] ?? ended
  );
}
