// What an operator can do with a run, other than decide its request.

import { get, isOperator, one, post, postAndWait, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, notice, prose } from "./basics.js";
import { named } from "./call.js";
import { ask, attempt, field, prepare, reasonField, select } from "./feedback.js";
import { askToUndo } from "./undo.js";

const ACTIONS = {
  resolve: ["Resolve…", askToResolve],
  verify: ["Verify again", verifyAgain],
  rollback: ["Undo…", askToUndo],
  cancel: ["Cancel run…", askToCancel],
};

/** A button for each action that the run's state and the reader's role allow. */
export function actionButtons(detail) {
  return Object.entries(ACTIONS)
    .filter(([name]) => isOperator() && detail.actions.includes(name))
    .map(([, [label, start]]) => button(label, () => start(detail)));
}

const act = ({ run }, action, form) =>
  post(`${one(RUNS, run.id)}/${action}`, Object.fromEntries(form));

/** The new verdict replaces the old, so it asks first if a good one could be lost. */
function verifyAgain(detail) {
  const path = one(RUNS, detail.run.id);
  const submit = () => postAndWait(`${path}/verify`);
  const about = { title: "Verify this run again?", subject: named(detail) };
  function open({ cautions }) {
    if (cautions.length === 0 && detail.run.status !== "verified") return attempt(submit);
    const body = [
      cautions.length > 0 && notice("warn", cautions.map(prose)),
      h(
        "p.muted",
        "The checks look at things as they are now. The run takes the new verdict, even if it did its job at the time.",
      ),
    ];
    const [confirm, kind] = cautions.length ? ["Verify all the same", "danger"] : ["Verify"];
    ask({ ...about, body, confirm, kind, submit });
  }
  return prepare(() => get(`${path}/cautions`), open, about);
}

function askToCancel(detail) {
  ask({
    title: "Cancel this run?",
    subject: named(detail),
    id: detail.run.id,
    body: [
      h(
        "p.muted",
        "A tool that has not started never will. One that is running is stopped if it can be; nothing is undone.",
      ),
      reasonField(),
    ],
    confirm: "Cancel the run",
    kind: "danger",
    submit: (form) => act(detail, "cancel", form),
  });
}

function askToResolve(detail) {
  const outcomes = [
    ["", "Choose…"],
    ["verified", "It did its job"],
    ["failed", "It did not"],
  ];
  ask({
    title: "Resolve this run",
    subject: named(detail),
    id: detail.run.id,
    body: [
      h("p.muted", "Find out whether the call had its effect, and record what you saw."),
      field("Outcome", select({ name: "outcome", required: true }, outcomes)),
      reasonField(null, { required: true }),
    ],
    confirm: "Resolve",
    submit: (form) => act(detail, "resolve", form),
  });
}
