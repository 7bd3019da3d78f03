// The form that keeps a list's filters in the address.

import { href } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/time.js";
import { empty, words } from "./basics.js";
import { field, select } from "./feedback.js";

export const RISKS = ["low", "medium", "high", "critical"];
export const DATES = { createdFromUtc: ["From"], createdToUtc: ["To"] };

// A day is the reader's own, from its first instant to its last.
const INSTANTS = {
  createdFromUtc: (day) => new Date(`${day}T00:00`).toISOString(),
  createdToUtc: (day) => new Date(`${day}T23:59:59.999`).toISOString().replace("Z", "999Z"),
};

export const noMatches = () => empty("Nothing matches these filters.", "Change or clear them.");

/**
 * `filters` maps each of the API's filters to a label, and its choices if it has any. A choice is
 * a word, or a [value, label] pair.
 */
export function filterForm(section, filters, chosen) {
  function apply(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target.form ?? event.target));
    for (const [name, instant] of Object.entries(INSTANTS)) {
      // A link may give a time of day, which stays until its day is changed.
      if (values[name])
        values[name] = values[name] === dayOf(chosen[name]) ? chosen[name] : instant(values[name]);
    }
    location.hash = href(section, null, { ...chosen, ...values });
  }
  function control([name, [label, choices]]) {
    const attributes = { name, id: `filter-${name}` };
    const value = chosen[name];
    if (name in INSTANTS)
      return field(
        label,
        h("input", { ...attributes, type: "date", max: "9999-12-31", value: dayOf(value) }),
      );
    if (!choices) return field(label, h("input", { ...attributes, value, autocapitalize: "off" }));
    const options = choices.map((choice) =>
      Array.isArray(choice) ? choice : [choice, words(choice)],
    );
    if (value && !options.some(([known]) => known === value)) options.push([value, value]);
    return field(
      label,
      select({ ...attributes, onchange: apply }, [["", "Any"], ...options], value),
    );
  }
  // Enter submits a form that has one field to type in. With more, it needs a button.
  const typed = Object.values(filters).filter(([, choices]) => !choices).length;
  // A new key for new filters resets the fields, as when going back in the history.
  return h(
    "form.filters",
    { key: JSON.stringify(chosen), role: "search", onsubmit: apply },
    Object.entries(filters).map(control),
    h(
      "div.actions",
      typed > 1 && h("button.plain", { id: "filter-apply" }, "Filter"),
      Object.keys(chosen).length > 0 && h("a", { href: href(section) }, "Clear"),
    ),
    unshown(filters, chosen),
  );
}

/** The filters in the address that no control shows in full. */
function unshown(filters, chosen) {
  const told = Object.entries(chosen).flatMap(([name, value]) => {
    if (name in INSTANTS) {
      const day = dayOf(value);
      const isWholeDay = !day || INSTANTS[name](day) === value;
      return isWholeDay ? [] : h("span", `${DATES[name][0]} `, when(value));
    }
    if (name in filters || name === "limit") return [];
    const label = words(name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`));
    return h("span", value === "true" ? label : `${label}: ${value}`);
  });
  return told.length > 0 && h("p.also", told);
}

function dayOf(instant) {
  const time = new Date(instant);
  if (Number.isNaN(time.getTime())) return null;
  return new Date(time - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}
