// A list whose filters and page are kept in the address.

import { href } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { table } from "./basics.js";
import { filterForm, noMatches } from "./filters.js";

const PAGE = 50;

/** `filters` is as `filterForm` takes it. Each of `columns` gets an item, and the whole reply. */
export async function listing({ section, query }, { path, filters, columns, nothing }) {
  const page = await get(path, { limit: PAGE, ...query });
  const { cursor, ...chosen } = query;
  const none = filters && Object.keys(chosen).length > 0 ? noMatches() : nothing;
  return [
    filters && filterForm(section, filters, chosen),
    h(
      "div.card.flush",
      { key: "list" },
      page.items.length ? table(page.items, columns, page) : none,
    ),
    h(
      "div.pager",
      cursor && h("a", { href: href(section, null, chosen) }, "← Newest"),
      page.nextCursor &&
        h("a", { href: href(section, null, { ...chosen, cursor: page.nextCursor }) }, "Older →"),
    ),
  ];
}
