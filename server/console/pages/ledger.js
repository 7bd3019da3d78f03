import { get, LEDGER, one } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, when } from "../lib/time.js";
import {
  badge,
  block,
  card,
  code,
  empty,
  facts,
  heading,
  link,
  metaFacts,
  prose,
  risk,
  signed,
  whoFacts,
  words,
} from "../parts/basics.js";
import { decisionBadge as decision } from "../parts/call.js";
import { DATES } from "../parts/filters.js";
import { grantTerms, revokeButton } from "../parts/grant-form.js";
import { listing } from "../parts/listing.js";
import { resumeButton } from "../parts/pauses.js";

const title = (entry) => entry.actionSummary || entry.id;

export async function ledgerPage(place) {
  return [
    heading("Ledger", "Who decided what, newest first."),
    await listing(place, {
      path: LEDGER,
      filters: {
        decision: [
          "Decision",
          ["approved", "rejected", "escalated", "expired", "revoked", "unknown"],
        ],
        decidedBy: ["Decided by"],
        toolName: ["Tool"],
        sessionId: ["Session"],
        ...DATES,
      },
      columns: {
        Action: (entry) => [
          link("ledger", entry.id, title(entry)),
          entry.argumentSummary && h("code.clamped", entry.argumentSummary),
          h("p.muted", entry.decisionReason),
        ],
        Decision: (entry) =>
          h(
            "div.line",
            decision(entry),
            entry.status === "revoked" && badge("revoked", entry.pause && "Resumed"),
          ),
        By: (entry) => [entry.decidedBy, entry.grantId && h("p.muted", "by a grant")],
        Tool: (entry) => code(entry.toolName),
        When: (entry) => ago(entry.createdAtUtc),
      },
      nothing: empty(
        "No decisions yet.",
        "Each approval, rejection, expiry and grant is entered here.",
      ),
    }),
  ];
}

export async function entryPage({ id }) {
  const { entry } = await get(one(LEDGER, id));
  const hint = entry.policyHint;
  const revocable = entry.status === "active" && !entry.runId;
  return [
    heading(
      title(entry),
      h("div.line", decision(entry), risk(entry.riskLevel), code(entry.toolName)),
      revocable && (entry.pause ? resumeButton(entry) : revokeButton(entry)),
    ),
    h(
      "div.columns",
      { key: "columns" },
      h(
        "div",
        card(
          "Decision",
          facts({
            "Decided by": signed(entry.decidedBy, entry.claimedDecidedBy),
            Reason: prose(entry.decisionReason),
            When: when(entry.createdAtUtc),
            Status: words(entry.status),
            Expires: when(entry.expiresAtUtc),
            Source: words(entry.source),
            Type: entry.actionType,
            Scope: [words(entry.scope), " ", code(entry.scopeKey)],
            Covers: entry.grant && grantTerms(entry),
            Grant: link("ledger", entry.grantId),
            Arguments: !entry.grant && block(entry.redactedArguments ?? entry.argumentSummary),
          }),
        ),
        card(
          "Revocation",
          facts({
            By: entry.revokedBy,
            Reason: prose(entry.revocationReason),
            When: when(entry.revokedAtUtc),
          }),
        ),
        card(
          "Policy hint",
          hint &&
            facts({
              Suggestion: hint.suggestedFutureBehavior,
              Scope: hint.suggestedScope,
              Confidence: hint.confidence,
              Review: hint.requiresReview && "Needed",
              Notes: prose(hint.notes),
            }),
        ),
      ),
      h(
        "div",
        card(
          "About",
          facts([
            ...Object.entries({
              Id: code(entry.id),
              Run: link("runs", entry.runId),
              Contract: link("contracts", entry.harnessContractId),
              Bundle: link("bundles", entry.evidenceBundleId),
              Proposal: code(entry.learningProposalId),
              Approval: code(entry.approvalId),
              ...whoFacts(entry),
            }),
            ...metaFacts(entry),
          ]),
        ),
      ),
    ),
  ];
}
