// The form that approves or rejects one request.

import { isOperator, one, post, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, notice } from "./basics.js";
import { attempt, reasonField } from "./feedback.js";
import { askForGrant } from "./grant-form.js";

const deciding = new Set();

/** Keyed by its run, so that neither focus nor a typed reason can pass to another request. */
export function decisionForm({ run, arguments: values }) {
  if (!isOperator())
    return notice("plain", "You are signed in as a viewer. An operator must decide this request.");

  const decide = (action) => async (event) => {
    // The second click of a double click may land on a button that was not there for the first.
    if (event.detail > 1 || deciding.has(run.id)) return;
    const reason = event.target.form.elements.reason.value;
    deciding.add(run.id);
    await attempt(() => post(`${one(RUNS, run.id)}/${action}`, { reason }));
    deciding.delete(run.id);
  };
  function onkeydown(event) {
    if (event.key === "Enter" && event.repeat && event.target.matches("button"))
      event.preventDefault();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      decide("reject")(event);
    }
    if (event.key === "Escape") event.target.blur();
  }
  return h(
    "form.decision",
    { key: `decide ${run.id}`, onkeydown },
    reasonField("(the model reads it if you reject)"),
    h(
      "div.actions",
      button("Approve", decide("approve"), "primary.approve"),
      button("Reject", decide("reject"), "danger"),
      !run.needsPerson && button("Allow calls like this…", () => askForGrant(run, values), "quiet"),
    ),
  );
}
