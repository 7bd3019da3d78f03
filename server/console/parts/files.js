// Changes to files.

import { get, one, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reveal } from "../lib/reveal.js";
import { badge, button, code, count, muted, notice, prose, rows } from "./basics.js";
import { named } from "./call.js";
import { ask, prepare } from "./feedback.js";

// The last entry of a list of changes that was shortened.
const MORE_PATHS = "...";
const LINE_KINDS = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };

export function fileChanges(changes) {
  return changes.map(({ path, change, summary, diff }) =>
    h(
      "div.value",
      h("div.value-head", code(path), badge(change), muted(summary.replace(" -> ", " → "))),
      diff && diffBlock(diff),
    ),
  );
}

export function diffBlock(diff) {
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
  const final =
    !run.undoable &&
    run.kind !== "task" &&
    !run.readOnly &&
    !said &&
    `This ${run.kind} cannot be undone.`;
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

export function allPathsButton(run) {
  const read = () => get(`${one(RUNS, run.id)}/changes`);
  const open = ({ changes }) =>
    ask({
      title:
        changes.at(-1).path === MORE_PATHS
          ? "Changed paths"
          : `${count(changes.length, "path")} changed`,
      subject: named({ run }),
      body: rows(changes, ({ path, change, summary }) =>
        path === MORE_PATHS ? muted(summary) : h("div.line", badge(change), code(path)),
      ),
    });
  return button("List every path", () => prepare(read, open, { title: "They cannot be listed" }));
}
