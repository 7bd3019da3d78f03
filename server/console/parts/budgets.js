// How much of a budget is used. Amounts are exact, as text; only the bars round them.

import { h, svg } from "../lib/dom.js";
import { when } from "../lib/time.js";
import { badge, code, muted, prose, rows, words } from "./basics.js";

/** One of the server's budgets, with the totals of those who used it last. */
export function budgetUse({ budget, summary, uses }) {
  const use = ({ holder, used, freesAtUtc }) =>
    h(
      "li",
      h("span", holder ?? (budget.per === "all" ? "Everyone" : `No ${budget.per}`)),
      meter(budget.max, used),
      h("span", `${used} of ${budget.max}`),
      freesAtUtc &&
        h("span.muted.footnote", "The oldest call stops counting at ", when(freesAtUtc)),
    );
  return [
    h(
      "div.line",
      h("strong", `Up to ${summary}`),
      badge("plain", budget.effect === "ask" ? "Then asks" : "Then refuses"),
      h("span.end", code(budget.setting)),
    ),
    budget.reason && h("p.muted", budget.reason),
    uses.length ? h("ul.bars.uses", uses.map(use)) : muted("Not used."),
  ];
}

/** For a request: what it would take from each of its budgets, as they stand now. */
export function draws(budgets) {
  return rows(budgets, ({ charge, used, fits, summary }) => [
    h(
      "div.line",
      fits ? badge("plain", "Fits") : badge("failed", "Over budget"),
      charge.holder && muted(`${words(charge.budget.per)} ${charge.holder}`),
    ),
    meter(charge.budget.max, used, charge.amount ?? 0),
    prose(summary),
    !fits && h("p.caution", consequence(charge)),
  ]);
}

function consequence({ over, budget }) {
  if (budget.effect === "deny") return "Unless there is room when it starts, it is refused.";
  return over
    ? "Your approval lets this one call go over the budget."
    : "It fitted when it was made. Unless there is room when it starts, it asks again.";
}

/** A bar of what is used and then of what is `wanted`, with a mark at the limit if they pass it. */
function meter(...amounts) {
  const [max, used, wanted = 0] = amounts.map(Number);
  const scale = Math.max(max, used + wanted) || 1;
  const at = (amount) => `${(100 * amount) / scale}%`;
  const isOver = used + wanted > max;
  const tone = isOver ? "bad" : used + wanted === max ? "warn" : "busy";
  return svg(
    "svg.meter",
    { "aria-hidden": "true" },
    svg(`rect.${wanted ? "plain" : tone}`, { width: at(used), height: "100%" }),
    wanted > 0 && svg(`rect.${tone}`, { x: at(used), width: at(wanted), height: "100%" }),
    isOver && svg("line", { x1: at(max), x2: at(max), y1: 0, y2: "100%" }),
  );
}
