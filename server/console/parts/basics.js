// Small pieces that every page uses.

import { href } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { reveal } from "../lib/reveal.js";

const TONES = {
  good: ["verified", "passed", "approved", "accepted", "done"],
  bad: ["failed", "critical", "conflict"],
  warn: ["escalated", "warning", "high", "gone"],
  busy: ["awaiting_approval", "executing", "verifying", "running", "waiting", "active"],
};

export const words = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const tone = (word) =>
  Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "plain";

export const badge = (word, text) => word && h(`span.badge.${tone(word)}`, text ?? words(word));
export const risk = (level) => level && level !== "unknown" && badge(level, `${words(level)} risk`);
export const code = (text) => text && h("code", text);
export const muted = (...content) => h("span.muted", content);
export const prose = (text) => text && h("p.prose", reveal(text, { lines: true }));
export const block = (text) => text && h("pre", reveal(text, { lines: true }));
export const link = (section, id, text) =>
  id && h("a", { href: href(section, id) }, text ?? code(id));
export const notice = (kind, ...content) => h(`div.notice.${kind}`, content);

/** A message from the server, which puts commands in backticks. */
export const message = (text) =>
  text.split(/`(pev [^`]+)`/).map((piece, index) => (index % 2 ? code(piece) : piece));

/** It is busy, and takes no second click, until what `act` returns has settled. */
export function button(label, act, kind = "plain", attributes = {}) {
  async function onclick(event) {
    const pressed = event.currentTarget;
    if (pressed.ariaBusy) return;
    pressed.ariaBusy = "true";
    try {
      await act(event);
    } finally {
      pressed.ariaBusy = null;
    }
  }
  return h(`button.${kind}`, { key: label, type: "button", onclick, ...attributes }, label);
}

export function heading(title, about, ...actions) {
  return h(
    "div.heading",
    h("div", h("h1", title), about && h("div.about", about)),
    h("div.actions", actions),
  );
}

/** A titled box, or nothing if there is nothing to put in it. */
export function card(title, ...content) {
  return (
    content.flat(Infinity).some(Boolean) &&
    h("section.card", { key: title }, h("h2", title), content)
  );
}

/** A titled part of a card, or nothing. */
export function part(title, ...content) {
  return (
    content.flat(Infinity).some(Boolean) && h("div.part", { key: title }, h("h3", title), content)
  );
}

export function empty(title, ...advice) {
  return h("div.empty", h("p", h("strong", title)), h("p", advice));
}

/** Labelled values, less the blank ones. Takes an object, or pairs. */
export function facts(values) {
  const pairs = Array.isArray(values) ? values : Object.entries(values);
  const given = pairs.filter(([, value]) => value || value === 0);
  return (
    given.length > 0 &&
    h(
      "dl.facts",
      given.map(([label, value]) => h("div", h("dt", label), h("dd", value))),
    )
  );
}

export function bullets(items, show = (item) => item) {
  return (
    items.length > 0 &&
    h(
      "ul.bullets",
      items.map((item) => h("li", show(item))),
    )
  );
}

export function rows(items, show) {
  return (
    items.length > 0 &&
    h(
      "ul.rows",
      items.map((item) => h("li", show(item))),
    )
  );
}

/** `columns` maps each heading to a function of the item and of `context`. */
export function table(items, columns, context) {
  const entries = Object.entries(columns);
  const cells = (item) =>
    entries.map(([label, show]) => h("td", { "data-label": label }, show(item, context)));
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        entries.map(([label]) => h("th", { scope: "col" }, label)),
      ),
    ),
    h(
      "tbody",
      items.map((item) => h("tr", { key: item.id }, cells(item))),
    ),
  );
}

export function whoFacts(record) {
  const session = record.sourceSessionId ?? record.sessionId;
  // A record that was posted may name a session that has no runs, and so no page.
  const hasPage = record.runId || "toolRan" in record;
  return {
    Actor: record.actorId,
    Session: hasPage ? link("sessions", session, session) : session,
    Channel: record.channelId,
    Sender: record.senderId,
  };
}

export function metaFacts({ tags, metadata }) {
  const { createdBy, source, correlationId, properties = {} } = metadata ?? {};
  const known = {
    Tags: tags.join(", "),
    "Created by": createdBy,
    Origin: source,
    Correlation: correlationId,
  };
  return [
    ...Object.entries(known),
    ...Object.entries(properties).map(([name, value]) => [words(name), value]),
  ];
}

/** A proved name, with any other name that came with it. */
export const signed = (name, claim) =>
  name && [name, claim && muted(" (gave the name ", claim, ")")];

/** Links that each set one filter of a section. `options` are [value, label] pairs. */
export function tabs(section, filter, chosen, options) {
  const tab = ([value, label]) =>
    h(
      "a",
      {
        href: href(section, null, { [filter]: value }),
        "aria-current": value === chosen && "true",
      },
      label,
    );
  return h("div.tabs", options.map(tab));
}
