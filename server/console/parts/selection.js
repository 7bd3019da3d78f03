// The requests that are ticked in the inbox. They can be rejected together, but never approved.

import { redraw } from "../lib/address.js";
import { get, INBOX, isOperator, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bullets, button, code, count, muted } from "./basics.js";
import { ask, attempt, reasonField } from "./feedback.js";

const NAMED = 8;
const REJECTED_AT_ONCE = 100;

const ticked = new Map();
let tickedUnder = null;

/** Drop the ticks that were made under other filters, and those that are known to be decided. */
export function reviewTicks(filters, { items, matching }) {
  if (tickedUnder !== JSON.stringify(filters)) ticked.clear();
  tickedUnder = JSON.stringify(filters);
  if (items.length < matching) return;
  const open = new Set(items.filter(canTick).map(({ id }) => id));
  for (const id of ticked.keys()) if (!open.has(id)) ticked.delete(id);
}

const canTick = (request) => isOperator() && request?.needs === "decision";

export function toggle(request) {
  if (canTick(request) && !ticked.delete(request.id)) ticked.set(request.id, request);
  redraw();
}

export function tickBox(request) {
  const box = {
    type: "checkbox",
    "aria-label": `Select ${request.subject || request.goal}`,
    checked: ticked.has(request.id),
    onchange: () => toggle(request),
  };
  return isOperator() && h("label.tick", canTick(request) && h("input", box));
}

export function selectionBar(filters, { items, matching }) {
  const shown = h(
    "span.muted",
    ticked.size
      ? `${ticked.size.toLocaleString("en")} selected`
      : `${matching.toLocaleString("en")} found`,
  );
  if (!items.some(canTick)) return h("div.selection", shown);
  const untick = () => attempt(() => ticked.clear());
  return h(
    "div.selection",
    shown,
    ticked.size > 0
      ? [button("Select none", untick, "quiet"), button("Reject…", askToReject, "danger")]
      : button("Select all", () => attempt(() => tickAll(filters)), "quiet"),
  );
}

/** Every request that passes the filters, on later pages too. */
async function tickAll(filters) {
  let cursor = "";
  do {
    const page = await get(INBOX, {
      ...filters,
      needs: "decision",
      oldestFirst: true,
      limit: 500,
      cursor,
    });
    for (const request of page.items) ticked.set(request.id, request);
    cursor = page.nextCursor;
  } while (cursor);
}

function askToReject() {
  const requests = [...ticked.values()];
  const more = requests.length - NAMED;
  let rejected = 0;
  const skipped = [];
  async function submit(form) {
    // After an error, the next press goes on from where this one stopped.
    while (rejected + skipped.length < requests.length) {
      const ids = requests
        .slice(rejected + skipped.length)
        .slice(0, REJECTED_AT_ONCE)
        .map(({ id }) => id);
      const reply = await post(`${INBOX}/reject`, { ids, reason: form.get("reason") });
      rejected += reply.rejected.length;
      skipped.push(...Object.values(reply.skipped));
      for (const id of ids) ticked.delete(id);
    }
    const rest = skipped.length ? ` ${skipped.length} could not be rejected. ${skipped[0]}` : "";
    return { message: `Rejected ${count(rejected, "request")}.${rest}` };
  }
  ask({
    title: `Reject ${count(requests.length, "request")}?`,
    subject: [
      bullets(requests.slice(0, NAMED), ({ toolName, subject }) =>
        h("span.clamped", code(toolName), " ", code(subject)),
      ),
      more > 0 && muted(`and ${more.toLocaleString("en")} more`),
    ],
    body: reasonField("(each model reads it)"),
    confirm: "Reject",
    kind: "danger",
    submit,
  });
}
