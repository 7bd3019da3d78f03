// Makes, shows and revokes grants.

import { GRANTS, isOperator, LEDGER, one, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hasUnseen } from "../lib/reveal.js";
import { block, button, code, muted, notice } from "./basics.js";
import { ask, field, reasonField, select } from "./feedback.js";

const LIVES = [
  ["900", "15 minutes"],
  ["3600", "1 hour"],
  ["28800", "8 hours"],
  ["86400", "1 day"],
];
const LIMITS = "A grant never covers a critical call, or one that a rule denies.";

const literal = (text) => text.replace(/[*?[]/g, "[$&]");

/** A grant that starts out as narrow as the run's own call, for the operator to widen. */
export function askForGrant(run, values) {
  const pinned = values.filter(canPin);
  const free = values.filter((value) => !canPin(value));
  const scopes = [
    run.sourceSessionId && ["sessionId", `Session ${run.sourceSessionId}`],
    run.actorId && ["actorId", `Actor ${run.actorId}`],
    ["", "Anyone"],
  ].filter(Boolean);
  const pattern = ({ name, json }, index) => {
    const text = json.startsWith('"') ? JSON.parse(json) : json;
    // A text field would hide such characters, so the value is shown, and must match exactly.
    if (hasUnseen(text)) {
      const fixed = h("input", { type: "hidden", name: `arg${index}`, value: literal(text) });
      return h("div.field", code(name), block(text), fixed);
    }
    const control = h("textarea.pattern", { name: `arg${index}`, rows: 1, spellcheck: "false" });
    control.value = literal(text);
    return field(code(name), control);
  };
  open({
    body: [
      h(
        "p.muted",
        "Calls of ",
        code(run.toolName),
        " that match run without asking. In a pattern, ",
        code("*"),
        " matches any text.",
      ),
      pinned.map(pattern),
      free.length > 0 &&
        notice(
          "warn",
          h("p", "Any value will be allowed for: ", code(free.map(({ name }) => name).join(", "))),
        ),
      field("For", select({ name: "scope" }, scopes)),
    ],
    terms(form) {
      const scope = form.get("scope");
      return {
        tool: literal(run.toolName),
        args: Object.fromEntries(pinned.map(({ name }, index) => [name, form.get(`arg${index}`)])),
        ...(scope && { [scope]: scope === "sessionId" ? run.sourceSessionId : run.actorId }),
      };
    },
  });
}

function canPin({ json, fidelity }) {
  return !/^[[{]/.test(json) && (!fidelity || fidelity.form === "path");
}

export function askForNewGrant() {
  function onchange({ target }) {
    const wrong = lines(target.value).find((line) => line.indexOf("=") < 1);
    target.setCustomValidity(wrong ? "Write each line as name=pattern." : "");
  }
  const text = (name, more) =>
    h("input", { name, autocapitalize: "off", spellcheck: "false", ...more });
  open({
    body: [
      field("Tool", text("tool", { required: true }), "(a name, or a pattern with *)"),
      field(
        "Arguments",
        h("textarea.pattern", { name: "args", rows: 2, placeholder: "path=docs/*", onchange }),
        "(name=pattern, one a line; others may be anything)",
      ),
      field("Session", text("sessionId"), "(blank for any)"),
      field("Actor", text("actorId"), "(blank for any)"),
    ],
    terms: (form) => ({
      tool: form.get("tool").trim(),
      args: Object.fromEntries(
        lines(form.get("args")).map((line) => line.split(/=(.*)/s, 2).map((half) => half.trim())),
      ),
      sessionId: form.get("sessionId").trim() || null,
      actorId: form.get("actorId").trim() || null,
    }),
  });
}

const lines = (text) => text.split("\n").filter((line) => line.trim());

function open({ body, terms }) {
  ask({
    title: "Allow without asking",
    body: [
      body,
      field("Lasts", select({ name: "seconds" }, LIVES, "3600")),
      reasonField(),
      h("p.muted", LIMITS),
    ],
    confirm: "Grant",
    submit: (form) =>
      post(GRANTS, { ...terms(form), seconds: form.get("seconds"), reason: form.get("reason") }),
  });
}

export function grantTerms({ grant }) {
  const terms = Object.entries(grant.args).map(([name, pattern]) =>
    h("div", code(name), " ", matching(pattern)),
  );
  return terms.length ? terms : muted("Any arguments");
}

function matching(pattern) {
  if (typeof pattern === "string") return [muted("matches "), code(pattern || '""')];
  const bounds = Object.entries(pattern).filter(([, limit]) => limit !== null);
  return bounds.map((bound) => bound.join(" ")).join(" and ");
}

export function revokeButton(entry) {
  const effect = entry.grant
    ? "Calls that it covered will ask again, from now on."
    : "The entry stays in the ledger, marked as revoked.";
  const confirm = () =>
    ask({
      title: entry.grant ? "Revoke this grant?" : "Revoke this decision?",
      body: [h("p", entry.actionSummary), h("p.muted", effect), reasonField()],
      confirm: "Revoke",
      kind: "danger",
      submit: (form) => post(`${one(LEDGER, entry.id)}/revoke`, Object.fromEntries(form)),
    });
  return isOperator() && button("Revoke…", confirm, "danger");
}
