// Changes to files, and the undoing of a run.

import { get, one, postAndWait, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reveal } from "../lib/reveal.js";
import { when } from "../lib/time.js";
import { badge, button, code, count, facts, muted, notice, prose, rows, words } from "./basics.js";
import { named } from "./call.js";
import { ask, prepare, reasonField } from "./feedback.js";

// The last entry of a list of changes that was shortened.
const MORE_PATHS = "...";
const UNFOLDED_PATHS = 10;
const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
const FUNCTION = {
  planned: "The tool's rollback function will be called, once.",
  started: "The tool's rollback function was called, and has not returned.",
  done: "The tool's rollback function was called, and returned.",
  failed: "The tool's rollback function failed, and is never called again.",
};

export function fileChanges(changes) {
  return changes.map(({ path, change, summary, diff }) =>
    h(
      "div.value",
      h("div.value-head", code(path), badge(change), muted(summary.replace(" -> ", " → "))),
      diff && diffBlock(diff),
    ),
  );
}

function diffBlock(diff) {
  // The first two lines only name the file again.
  const lines = diff
    .replace(/^--- .*\n\+\+\+ .*\n/, "")
    .replace(/\n$/, "")
    .split("\n");
  return h(
    "pre.diff",
    lines.map((line) => h(`span.${LINE_KINDS[line[0]] ?? "same"}`, reveal(line, { lines: true }))),
  );
}

/** That an approval would be void, if the request's files have changed since it was made. */
export function voided({ cautions }) {
  const texts = cautions.map(prose);
  return texts.length > 0 && h("div", { key: "void", role: "alert" }, notice("bad", texts));
}

/** For the approver: whether there is a way back, and whatever else the run warns of. */
export function cautions({ run, cautions: changed }) {
  const said = run.warnings.some((text) => text.includes("cannot be undone"));
  const final = !run.undoable && !run.readOnly && !said && `This ${run.kind} cannot be undone.`;
  const stale = changed.length > 0 && "Its files have changed, so an approval would be void.";
  const texts = [stale, final, ...run.warnings].filter(Boolean);
  return texts.length > 0 && h("div", { key: "cautions" }, notice("warn", texts.map(prose)));
}

/** What a run changed. Its record lists only so many paths, and its snapshot has the rest. */
export function changesOf(run) {
  const listed = run.changes.filter(({ path }) => path !== MORE_PATHS);
  const more = run.changes.find(({ path }) => path === MORE_PATHS);
  return [fileChanges(listed), more && h("div.line", muted(more.summary), allPathsButton(run))];
}

function allPathsButton(run) {
  const read = () => get(`${one(RUNS, run.id)}/changes`);
  const open = ({ changes }) =>
    ask({
      title: changes.at(-1).path === MORE_PATHS ? "Changed paths" : `${count(changes.length, "path")} changed`,
      subject: named({ run }),
      body: rows(changes, ({ path, change, summary }) =>
        path === MORE_PATHS ? muted(summary) : h("div.line", badge(change), code(path)),
      ),
    });
  return button("List every path", () => prepare(read, open, { title: "They cannot be listed" }));
}

export function undoReport(run) {
  const { undo } = run;
  return (
    undo && [
      facts({
        Status: words(undo.status),
        By: undo.by,
        Reason: prose(undo.reason),
        When: when(undo.completedAtUtc ?? undo.startedAtUtc),
        Paths: undo.steps.length > 0 && (undo.steps.length + undo.moreSteps).toLocaleString("en"),
        Error: prose(undo.error),
      }),
      undoSteps(undo),
      undo.moreSteps > 0 &&
        h(
          "div.line",
          muted(`And ${count(undo.moreSteps, "more path")}.`),
          run.snapshot && allPathsButton(run),
        ),
    ]
  );
}

function undoSteps(undo) {
  return [
    rows(undo.steps, ({ action, path, status, detail }) => [
      h("div.line", h("strong", words(action)), code(path), status !== "planned" && badge(status)),
      prose(detail),
    ]),
    prose(FUNCTION[undo.function]),
  ];
}

/** A long list is folded, so that the buttons below it stay in sight. */
export function undoPreview(undo) {
  if (undo.steps.length <= UNFOLDED_PATHS) return undoSteps(undo);
  const [removed, restored] = ["remove", "restore"].map((action) =>
    count(undo.steps.filter((step) => step.action === action).length, "path"),
  );
  return [
    h("p", h("strong", `Remove ${removed}, and restore ${restored}.`)),
    h("details", h("summary", "Every path"), undoSteps({ steps: undo.steps })),
    prose(FUNCTION[undo.function]),
  ];
}

/** Shows a dry run first. The real one looks at every path again before it writes. */
export function askToUndo(detail) {
  const { run } = detail;
  const path = `${one(RUNS, run.id)}/rollback`;
  const subject = named(detail);
  function open({ run: { undo } }) {
    const intro =
      run.kind === "plan"
        ? "Each step is undone, the last first, with its tool's rollback function if it has one."
        : undo.steps.length || undo.function
          ? "Nothing has been changed yet. This is what an undo does:"
          : "There is nothing to put back. The run is only marked as undone.";
    ask({
      title: run.kind === "plan" ? "Undo this plan?" : "Undo this run?",
      subject,
      id: run.id,
      body: [h("p.muted", intro), undoPreview(undo), reasonField()],
      confirm: "Undo",
      kind: "danger",
      submit: (form) => postAndWait(path, Object.fromEntries(form)),
    });
  }
  const refusal = { title: "This cannot be undone now", subject };
  return prepare(() => postAndWait(path, { dryRun: true }), open, refusal);
}
