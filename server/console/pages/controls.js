// What holds calls back or lets them through: pauses, budgets and grants.

import { href } from "../lib/address.js";
import { BUDGETS, get, GRANTS, isOperator, PAUSES } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, left } from "../lib/time.js";
import {
  badge,
  button,
  code,
  count,
  empty,
  heading,
  link,
  rows,
  table,
  tabs,
} from "../parts/basics.js";
import { budgetUse } from "../parts/budgets.js";
import { askForNewGrant, grantTerms, revokeButton } from "../parts/grant-form.js";
import { listing } from "../parts/listing.js";
import { askForPause, resumeButton } from "../parts/pauses.js";

const HOLDERS = 10;
const PAUSES_SHOWN = 500;

export async function controlsPage(place) {
  const { live = "" } = place.query;
  const [pauses, budgets, grants] = await Promise.all([
    get(PAUSES, { limit: PAUSES_SHOWN, ...(live && { live }) }),
    get(BUDGETS, { limit: HOLDERS }),
    grantList(place),
  ]);
  return [
    heading(
      "Controls",
      "What holds calls back, and what lets them through.",
      tabs(place.section, "live", live, [
        ["", "In force"],
        ["false", "Ended too"],
      ]),
    ),
    section(
      "Pauses",
      "Matching calls are refused until someone resumes them.",
      isOperator() && button("New pause…", askForPause, "danger"),
      h("div.card.flush", pauseList(pauses.items)),
    ),
    section(
      "Budgets",
      `From this server's settings, each with its last ${HOLDERS} sessions or actors.`,
      null,
      budgets.items.length
        ? h("div.card", rows(budgets.items, budgetUse))
        : h(
            "div.card.flush",
            empty("No budgets.", "The setting ", code("budgets"), " makes them."),
          ),
    ),
    section(
      "Grants",
      "Standing approvals. Each expires, and each use is in the ledger.",
      isOperator() && button("New grant…", askForNewGrant),
      grants,
    ),
  ];
}

function section(title, about, action, content) {
  return h(
    "section.control",
    { key: title, "aria-label": title },
    h("div.heading", h("div", h("h2", title), h("p.muted", about)), h("div.actions", action)),
    content,
  );
}

function pauseList(pauses) {
  if (pauses.length === 0) return empty("Nothing is paused.");
  return table(pauses, {
    Pause: (entry) => [
      link("ledger", entry.id, entry.actionSummary),
      h("p.muted", entry.decisionReason),
    ],
    By: (entry) => entry.decidedBy,
    Since: (entry) => ago(entry.createdAtUtc),
    Actions: (entry) =>
      h(
        "div.actions",
        entry.status === "active"
          ? resumeButton(entry) || badge("warning", "In force")
          : badge("plain", `Resumed by ${entry.revokedBy}`),
      ),
  });
}

function grantList(place) {
  return listing(place, {
    path: GRANTS,
    columns: {
      Allows: (entry) => [
        link("ledger", entry.id, code(entry.grant.tool)),
        grantTerms(entry),
        h("p.muted", entry.decisionReason),
      ],
      For: ({ grant }) =>
        [grant.sessionId && `session ${grant.sessionId}`, grant.actorId && `actor ${grant.actorId}`]
          .filter(Boolean)
          .join(", ") || "anyone",
      By: (entry) => entry.decidedBy,
      Lasts: ({ status, expiresAtUtc, grant }) => [
        status === "active" ? left(expiresAtUtc) : badge(status),
        grant.maxUses && h("p.muted", `at most ${count(grant.maxUses, "use")}`),
      ],
      Actions: (entry) =>
        h(
          "div.actions",
          h("a", { href: href("ledger", null, { grantId: entry.id }) }, "Uses"),
          entry.status === "active" && revokeButton(entry),
        ),
    },
    nothing: empty(
      "No grants.",
      "If an agent keeps asking for the same thing, choose “Allow calls like this” on its request.",
    ),
  });
}
