import { href } from "../lib/address.js";
import { GRANTS, isOperator } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { left } from "../lib/time.js";
import { badge, button, code, empty, heading, link, tabs } from "../parts/basics.js";
import { askForNewGrant, grantTerms, revokeButton } from "../parts/grant-form.js";
import { listing } from "../parts/listing.js";

export async function grantsPage(place) {
  return [
    heading(
      "Grants",
      "Standing approvals. Each expires, and each use is in the ledger.",
      isOperator() && button("New grant…", askForNewGrant, "primary"),
    ),
    tabs("grants", "live", place.query.live ?? "", [
      ["", "In force"],
      ["false", "All"],
    ]),
    await listing(place, {
      path: GRANTS,
      columns: {
        Allows: (entry) => [
          link("ledger", entry.id, code(entry.grant.tool)),
          grantTerms(entry),
          h("p.muted", entry.decisionReason),
        ],
        For: ({ grant }) =>
          [
            grant.sessionId && `session ${grant.sessionId}`,
            grant.actorId && `actor ${grant.actorId}`,
          ]
            .filter(Boolean)
            .join(", ") || "anyone",
        By: (entry) => entry.decidedBy,
        Time: (entry) =>
          entry.status === "active" ? left(entry.expiresAtUtc) : badge(entry.status),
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
    }),
  ];
}
