// Dialogs that ask before an action, and the message that follows one.

import { redraw } from "../lib/address.js";
import { ApiError } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { button, notice } from "./basics.js";

const TOAST_MS = 5000;
let hiding;

function toast(kind, text) {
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

/** A modal form. `submit` gets its FormData; an error keeps the dialog open, and is shown in it. */
export function ask({ title, body, confirm, kind = "primary", submit }) {
  if (document.querySelector("dialog[open]")) return;
  const problem = h("div", { role: "alert" });
  const go = confirm && h(`button.${kind}`, confirm);
  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      toast("plain", (await submit(new FormData(event.target))).message);
      dialog.close();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      patch(problem, notice("bad", error.message));
    }
    go.disabled = false;
    redraw();
  }
  const dialog = h(
    "dialog",
    { "aria-labelledby": "dialog-title" },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "dialog-title" }, title),
      body,
      problem,
      h(
        "div.actions",
        button("Close", () => dialog.close()),
        go,
      ),
    ),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

export function field(label, control, hint) {
  return h("label.field", h("span", label, hint && h("span.muted", ` ${hint}`)), control);
}

/** `options` are [value, label] pairs. */
export function select(attributes, options, chosen) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}

export function reasonField(hint = "(optional)", attributes = {}) {
  return field("Reason", h("textarea", { name: "reason", rows: 2, ...attributes }), hint);
}
