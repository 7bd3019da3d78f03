// Makes, shows and revokes grants.

import { ApiError, get, GRANTS, isOperator, LEDGER, one, post, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hasUnseen } from "../lib/reveal.js";
import { block, button, code, muted, notice } from "./basics.js";
import { isUndecided, named, whoDecided } from "./call.js";
import { ask, field, reasonField, select } from "./feedback.js";

const LIVES = [
  ["900", "15 minutes"],
  ["3600", "1 hour"],
  ["28800", "8 hours"],
  ["86400", "1 day"],
];
const LIMITS = "A grant never covers a critical call, or one that a rule denies.";

// The ids of the requests from which this tab has made a grant.
const granted = new Set();

const literal = (text) => text.replace(/[*?[]/g, "[$&]");

/** A grant that starts out as narrow as the run's own call, for the operator to widen. */
export function askForGrant(detail) {
  const { run, arguments: values } = detail;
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
  const isWaiting = detail.callerState === "waiting";
  let warned = false;
  async function send(terms, form) {
    const now = (await get(one(RUNS, run.id))).run;
    const isOpen = isUndecided(now);
    if (!isOpen && !now.approved && !warned) {
      warned = true;
      const choice = "Press Grant again to let such calls run all the same.";
      throw new ApiError(
        409,
        `Nothing was granted: this request has ended. ${whoDecided(now)} ${choice}`,
      );
    }
    await post(GRANTS, terms);
    granted.add(run.id);
    if (!isOpen)
      return {
        message: `Granted, for later calls. This request stays as it is. ${whoDecided(now)}`,
      };
    if (!form.has("approve")) return { message: "Granted." };
    return post(`${one(RUNS, run.id)}/approve`, { reason: terms.reason }).then(
      () => ({ message: "Granted, and this request has your approval." }),
      (error) => ({ message: `Granted, but this request was not approved. ${error.message}` }),
    );
  }
  open({
    subject: named(detail),
    id: run.id,
    send,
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
      folderNote(run),
      field("For", select({ name: "scope" }, scopes)),
      // A waiting caller finds a grant by itself. Any other does so only when it calls again.
      !isWaiting &&
        h(
          "label.choice",
          h("input", { type: "checkbox", name: "approve", checked: true }),
          "Approve this request too",
        ),
    ],
    terms(form) {
      const scope = form.get("scope");
      return {
        tool: literal(run.toolName),
        args: Object.fromEntries(pinned.map(({ name }, index) => [name, form.get(`arg${index}`)])),
        directory: run.directory,
        ...(scope && { [scope]: scope === "sessionId" ? run.sourceSessionId : run.actorId }),
      };
    },
  });
}

/** For a request that is still open although a grant was made from it. */
export function grantNote(run) {
  const text =
    "Your grant has not settled this request. It does so only if it matches, and once the agent waits or calls again.";
  return granted.has(run.id) && notice("warn", text);
}

function canPin({ json, fidelity }) {
  return !/^[[{]/.test(json) && (!fidelity || fidelity.form === "path");
}

export function askForNewGrant() {
  const text = (name, more) =>
    h("input", { name, autocapitalize: "off", spellcheck: "false", ...more });
  open({
    body: [
      field("Tool", text("tool", { required: true }), "(a name, or a pattern with *)"),
      field(
        "Arguments",
        h("textarea.pattern", { name: "args", rows: 2, placeholder: "path=docs/*" }),
        "(name=pattern, one a line; others may be anything)",
      ),
      field("Session", text("sessionId"), "(blank for any)"),
      field("Actor", text("actorId"), "(blank for any)"),
    ],
    terms: (form) => ({
      tool: form.get("tool").trim(),
      args: patterns(form.get("args")),
      sessionId: form.get("sessionId").trim() || null,
      actorId: form.get("actorId").trim() || null,
    }),
  });
}

function patterns(text) {
  const found = new Map();
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [name, pattern] = line.split(/=(.*)/s, 2).map((half) => half.trim());
    if (!name || pattern === undefined) throw new ApiError(400, "Write each line as name=pattern.");
    if (found.has(name))
      throw new ApiError(
        400,
        `${name} is on two lines, and a grant holds one pattern for it. Make a grant for each.`,
      );
    found.set(name, pattern);
  }
  return Object.fromEntries(found);
}

function open({ body, terms, send = (all) => post(GRANTS, all), ...about }) {
  ask({
    ...about,
    title: "Allow without asking",
    body: [
      body,
      field("Lasts", select({ name: "seconds" }, LIVES, "3600")),
      field(
        "Uses",
        h("input", { name: "maxUses", type: "number", min: 1 }),
        "(blank for no limit)",
      ),
      reasonField(),
      h("p.muted", LIMITS),
    ],
    confirm: "Grant",
    submit: (form) =>
      send(
        {
          ...terms(form),
          seconds: form.get("seconds"),
          maxUses: form.get("maxUses") || null,
          reason: form.get("reason"),
        },
        form,
      ),
  });
}

export function grantTerms({ grant }) {
  const terms = Object.entries(grant.args).map(([name, pattern]) =>
    h("div", code(name), " ", matching(pattern)),
  );
  return [terms.length ? terms : muted("Any arguments"), folderNote(grant)];
}

function folderNote({ directory }) {
  return directory && h("div.muted", "Commands and relative paths only in ", code(directory));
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
      subject: [
        h("strong", entry.actionSummary),
        entry.grant && grantTerms(entry),
        muted(entry.id),
      ],
      id: entry.id,
      body: [h("p.muted", effect), reasonField()],
      confirm: "Revoke",
      kind: "danger",
      submit: (form) => post(`${one(LEDGER, entry.id)}/revoke`, Object.fromEntries(form)),
    });
  return isOperator() && button("Revoke…", confirm, "danger");
}
