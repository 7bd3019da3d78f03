// Dialogs that ask before an action, and the message that follows one.

import { redraw } from "../lib/address.js";
import { ApiError } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { dropDraft, keepDraft } from "../lib/drafts.js";
import { button, message, notice } from "./basics.js";

const TOAST_MS = 5000;
let hiding;

export function toast(kind, text) {
  const place = document.getElementById("toast");
  patch(place, text && notice(kind, text));
  clearTimeout(hiding);
  hiding = setTimeout(() => patch(place), kind === "bad" ? 3 * TOAST_MS : TOAST_MS);
}

/** Do something on the server, say how it went, and show the new state. */
export async function attempt(action) {
  try {
    toast("plain", (await action())?.message);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    toast("bad", error.message);
  }
  redraw();
}

/**
 * A modal form about `subject`. `submit` gets its FormData; an error keeps the dialog open, and is
 * shown in it. A reason that is not sent comes back with the next dialog of this title and `id`.
 */
export function ask({ title, subject, id, body, confirm, kind = "primary", submit }) {
  if (document.querySelector("dialog[open]")) return;
  const draft = `${title} ${id}`;
  const problem = h("div", { role: "alert" });
  const go = confirm && h(`button.${kind}`, confirm);
  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    go.ariaBusy = "true";
    try {
      const form = new FormData(event.target);
      if (dialog.querySelector("[name=reason][required]") && !form.get("reason").trim())
        throw new ApiError(400, "Give a reason. Blank space is not one.");
      toast("plain", (await submit(form)).message);
      dropDraft(draft);
      dialog.close();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (dialog.open) patch(problem, notice("bad", error.message));
      else toast("bad", error.message);
      problem.scrollIntoView({ block: "nearest" });
    }
    go.disabled = false;
    go.ariaBusy = null;
    redraw();
  }
  const dialog = h(
    "dialog",
    { "aria-labelledby": "dialog-title" },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      subject && h("div.subject", subject),
      body,
      problem,
      h(
        "div.actions",
        button("Close", () => dialog.close()),
        go,
      ),
    ),
  );
  const typed = dialog.querySelector("[name=reason], [name=notes]");
  if (typed) keepDraft(draft, typed);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTop = 0;
}

export const closeDialog = () => document.querySelector("dialog")?.close();

/** Read what a dialog needs and then `open` it, unless the reader has left the page meanwhile. */
export async function prepare(read, open, refusal) {
  const address = location.hash;
  try {
    const found = await read();
    if (location.hash === address) await open(found);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (location.hash === address)
      ask({ ...refusal, body: notice("bad", h("p", message(error.message))) });
  }
}

export function field(label, control, hint) {
  return h("label.field", h("span", label, hint && h("span.muted", ` ${hint}`)), control);
}

/** `options` are [value, label] pairs. */
export function select(attributes, options, chosen) {
  const option = ([value, label]) =>
    h("option", { key: value, value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

export function reasonField(hint = "(optional)", attributes = {}) {
  return field("Reason", h("textarea", { name: "reason", rows: 2, ...attributes }), hint);
}
