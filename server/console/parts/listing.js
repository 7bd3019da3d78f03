// A list whose filters and page are kept in the address.

import { href } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { empty, table, words } from "./basics.js";
import { field, select } from "./feedback.js";

export const RISKS = ["low", "medium", "high", "critical"];
const PAGE = 50;

/** `filters` maps each of the API's filters to a label, and its choices if it has any. */
export async function listing({ section, query }, { path, filters, columns, nothing }) {
  const page = await get(path, { limit: PAGE, ...query });
  const { cursor, ...chosen } = query;
  const filtered = filters && Object.keys(chosen).length > 0;
  const none = filtered
    ? empty("Nothing matches these filters.", "Change or clear them.")
    : nothing;
  return [
    filters && filterForm(section, filters, chosen),
    h("div.card.flush", { key: "list" }, page.items.length ? table(page.items, columns) : none),
    h(
      "div.pager",
      cursor && h("a", { href: href(section, null, chosen) }, "← Newest"),
      page.nextCursor &&
        h("a", { href: href(section, null, { ...chosen, cursor: page.nextCursor }) }, "Older →"),
    ),
  ];
}

function filterForm(section, filters, chosen) {
  function apply(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target.form ?? event.target));
    location.hash = href(section, null, { ...chosen, ...values });
  }
  function control([name, [label, choices]]) {
    const attributes = { name, id: `filter-${name}` };
    if (!choices)
      return field(
        label,
        h("input", { ...attributes, value: chosen[name], autocapitalize: "off" }),
      );
    const options = [["", "Any"], ...choices.map((choice) => [choice, words(choice)])];
    return field(label, select({ ...attributes, onchange: apply }, options, chosen[name]));
  }
  // A new key for new filters resets the fields, as when going back in the history.
  return h(
    "form.filters",
    { key: JSON.stringify(chosen), role: "search", onsubmit: apply },
    Object.entries(filters).map(control),
    h(
      "div.actions",
      h("button.plain", { id: "filter-apply" }, "Filter"),
      Object.keys(chosen).length > 0 && h("a", { href: href(section) }, "Clear"),
    ),
  );
}
