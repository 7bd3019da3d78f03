// The form that approves or rejects one request.

import { redraw } from "../lib/address.js";
import { ApiError, get, isOperator, one, post, RUNS } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { dropDraft, keepDraft } from "../lib/drafts.js";
import { button, notice } from "./basics.js";
import { isUndecided, whoDecided } from "./call.js";
import { askToEdit } from "./edit-form.js";
import { reasonField, toast } from "./feedback.js";
import { askForGrant, grantNote } from "./grant-form.js";

const DECISIONS = { approve: "approval", reject: "rejection" };

// By run id: the decision that is on its way, and the one that the server did not answer.
const sending = new Map();
const unanswered = new Map();

/** Keyed by its run, so that neither focus nor a typed reason can pass to another request. */
export function decisionForm(detail) {
  if (!isOperator())
    return notice("plain", "You are signed in as a viewer. An operator must decide this request.");

  function onkeydown(event) {
    if (event.key === "Enter" && event.repeat && event.target.matches("button"))
      event.preventDefault();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      if (event.target.matches("textarea")) decide(detail, "reject", event);
    }
    if (event.key === "Escape") event.target.blur();
  }
  return h("form.decision", { key: `decide ${detail.run.id}`, onkeydown }, controls(detail));
}

function controls(detail) {
  const { run } = detail;
  const [busy, lost] = [sending, unanswered].map((sent) => DECISIONS[sent.get(run.id)]);
  const reason = reasonField("(the model reads it if you reject)");
  keepDraft(run.id, reason.querySelector("textarea"));
  const state = { disabled: Boolean(busy) };
  return [
    reason,
    h(
      "div.progress",
      { role: "status" },
      busy && h("p.muted", `Sending your ${busy}…`),
      lost &&
        notice(
          "warn",
          `The server did not answer your ${lost}, which may still take effect. The first decision that it gets stands.`,
        ),
      grantNote(run),
      detail.cannotApprove && notice("plain", detail.cannotApprove),
    ),
    h(
      "div.actions",
      !detail.cannotApprove &&
        button("Approve", (event) => decide(detail, "approve", event), "primary.approve", state),
      button("Reject", (event) => decide(detail, "reject", event), "danger", state),
      !detail.cannotEdit &&
        detail.arguments.length > 0 &&
        button("Edit…", () => askToEdit(detail), "quiet", state),
      !run.needsPerson &&
        button("Allow calls like this…", () => askForGrant(detail), "quiet", state),
    ),
  ];
}

/** The form shows each stage by itself, as a server that is stuck would not redraw the page. */
async function decide(detail, action, { detail: clicks, target: { form } }) {
  const { id } = detail.run;
  // The second click of a double click may land on a button that was not there for the first.
  if (clicks > 1 || sending.has(id)) return;
  sending.set(id, action);
  patch(form, controls(detail));
  try {
    const reason = form.elements.reason.value;
    toast("plain", (await post(`${one(RUNS, id)}/${action}`, { reason })).message);
    unanswered.delete(id);
    dropDraft(id);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 0) unanswered.set(id, action);
    toast("bad", error.status === 409 ? await whyRefused(id, action, error) : error.message);
  }
  sending.delete(id);
  patch(form, controls(detail));
  redraw();
}

async function whyRefused(id, action, error) {
  const run = (await get(one(RUNS, id)).catch(() => null))?.run;
  if (!run || isUndecided(run)) return error.message;
  return `Your ${DECISIONS[action]} came too late, and changed nothing. ${whoDecided(run)}`;
}
