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
  link,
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
const WOULD = {
  ask: ["Observed: would ask", "needed approval"],
  deny: ["Observed: would deny", "been refused"],
};
const BY_POLICY = { approved: "Allowed", rejected: "Refused" };
const RECONCILED = {
  found: "The tool never reported. Its reconcile function found that the call had its effect.",
  not_done: "The tool never reported. Its reconcile function found that the call had no effect.",
};
const ENDINGS = {
  rejected_by_person: (run) => `Rejected by ${run.decidedBy}. The tool did not run.`,
  denied_by_rule: () => "Denied by a rule. The tool did not run.",
  over_budget: () => "Refused, as it was over a budget. The tool did not run.",
  paused: () => "Refused by a pause. The tool did not run.",
  outside_task: () => "Refused, as it would write outside its task. The tool did not run.",
  edited: () => "An approver changed its arguments. It will never run as it was asked.",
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

/** Only a run whose effect a check has seen is shown as plainly verified. */
export function status(run) {
  if (run.resolution === run.status) return resolved(run.status);
  if (run.status === "failed") return badge("failed", FAILURES[run.reasonCode]);
  if (run.status === "verified") {
    const exit = run.outcome?.exitCode;
    if (exit) return badge("warning", `Exited with ${exit}`);
    if (run.verification?.effectChecked === false) return badge("plain", "Not checked");
  }
  if (run.replacedBy) return badge("plain", "Replaced by an edit");
  return badge(
    run.status,
    run.status === "awaiting_approval" && run.approved ? "Approved, not started" : null,
  );
}

const resolved = (outcome) =>
  badge(outcome === "failed" ? "failed" : "plain", `Resolved as ${outcome}`);

export const observedBadge = (run) =>
  run.observed && badge(run.would ? "warning" : "plain", WOULD[run.would]?.[0] ?? "Observed");

/** What a ledger entry decided. A resolution or a pause is stored as an approval or a rejection. */
export function decisionBadge({ decision, source, actionType, runId, pause, grant }) {
  if (runId && source === "evidence_review")
    return resolved(decision === "approved" ? "verified" : "failed");
  if (runId && source === "harness_contract" && decision in BY_POLICY)
    return badge("plain", BY_POLICY[decision]);
  if (runId && actionType === "vote") return badge("plain", "Voted for");
  if (pause) return badge("warning", "Paused");
  if (grant) return badge(decision, "Granted");
  return badge(decision, runId && decision === "revoked" ? "Cancelled or undone" : null);
}

/** The warning that goes wherever such a run's outcome is shown, in the words of caveats.py. */
export function caveat({ verification, outcome }) {
  const isUnchecked = verification?.effectChecked === false && outcome?.error === null;
  const text = outcome?.exitCode
    ? `The command exited with ${outcome.exitCode}.${isUnchecked ? " Its effect was not checked." : ""}`
    : isUnchecked && "The tool reported success; its effect was not checked.";
  return text && h("p.unchecked", text);
}

/** `value.json` is text from the server, as JSON.parse would round numbers and reorder keys. */
export function shownValue({ name, json, fidelity }) {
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
  const approvers = run.votes.map(({ by }) => by).join(", ") || run.decidedBy;
  const isApproved = run.approved && (!ending || run.reasonCode === "resolved");
  // What the checks warn of is shown with the checks, and the limits of an undo with the undo.
  const elsewhere = [...(run.verification?.risks ?? []), ...(run.snapshot?.notes ?? [])];
  const warnings = run.warnings.filter((text) => !elsewhere.includes(text));
  return notice(
    toneOf(run),
    h("p", h("strong", ending ?? headline(run))),
    caveat(run),
    run.observed && observation(run),
    prose(RECONCILED[run.reconciled]),
    run.replacedBy && h("p", link("runs", run.replacedBy, "Open the run that took its place")),
    run.prunedAtUtc && h("p", "Its arguments, result and evidence have been pruned."),
    run.outcome?.error && block(run.outcome.error),
    isApproved && approvers && h("p", `Approved by ${approvers}.`),
    reason && h("blockquote", prose(reason)),
    run.status === "awaiting_approval" && h("p", "The approval has ", left(run.expiresAtUtc), "."),
    [...warnings, ...run.recommendations].map(prose),
  );
}

export function toneOf({ status, outcome, verification, resolution }) {
  if (status !== "verified") return tone(status);
  if (outcome?.exitCode) return "warn";
  return verification?.effectChecked === false || resolution ? "plain" : "good";
}

function observation({ would, wouldReason }) {
  const otherwise = would && ` Otherwise it would have ${WOULD[would][1]}. ${wouldReason ?? ""}`;
  return h("p", "It was only observed: nobody approved it, and nothing was enforced.", otherwise);
}

/** Why a run that a person could have decided is no longer theirs to decide. */
export function whoDecided(run) {
  if (run.approved && !ENDINGS[run.reasonCode]) return `Approved by ${run.decidedBy}.`;
  return ENDINGS[run.reasonCode]?.(run) ?? headline(run);
}

/** What went wrong, in the words of the tool or of the checks. */
export function failure(run) {
  if (!["failed", "escalated", "rejected", "rolled_back"].includes(run.status)) return null;
  if (run.resolution === "failed") return run.reason;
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
      executing: run.kind === "call" ? "The tool is running." : `The ${run.kind} is under way.`,
      verifying: "The checks are running.",
      verified: toneOf(run) === "good" ? "Verified." : "It ran to its end.",
      failed: run.verification?.summary,
    }[run.status] ?? ended
  );
}
