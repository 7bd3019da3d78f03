// The undoing of a run or a session: its preview, and its record.

import { one, postAndWait, RUNS, SESSIONS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/time.js";
import {
  badge,
  bullets,
  code,
  count,
  facts,
  link,
  muted,
  notice,
  part,
  prose,
  rows,
  words,
} from "./basics.js";
import { named } from "./call.js";
import { ask, prepare, reasonField } from "./feedback.js";
import { allPathsButton } from "./files.js";

const UNFOLDED_PATHS = 10;
const FUNCTION = {
  planned: "The tool's rollback function will be called, once.",
  started: "The tool's rollback function was called, and has not returned.",
  done: "The tool's rollback function was called, and returned.",
  failed: "The tool's rollback function failed, and is never called again.",
};
const INTRO = "Nothing has been changed yet. This is what an undo does:";

const partners = (run) => run.snapshot?.sharedWith ?? [];

/** How a run was undone or, until then, what limits an undo has. */
export function undoReport(run) {
  const { undo } = run;
  if (!undo) return [togetherNote(run), beyondUndo(run.snapshot?.notes ?? [])];
  return [
    facts({
      Status: words(undo.status),
      By: undo.by,
      Reason: prose(undo.reason),
      When: when(undo.completedAtUtc ?? undo.startedAtUtc),
      Paths: undo.steps.length > 0 && (undo.steps.length + undo.moreSteps).toLocaleString("en"),
      "Copies kept in": code(undo.keptIn),
      Error: prose(undo.error),
    }),
    steps(undo),
    undo.moreSteps > 0 &&
      h(
        "div.line",
        muted(`And ${count(undo.moreSteps, "more path")}.`),
        run.snapshot && allPathsButton(run),
      ),
    prose(FUNCTION[undo.function]),
    beyondUndo(undo.notes),
  ];
}

function togetherNote(run) {
  return (
    partners(run).length > 0 &&
    notice(
      "warn",
      h(
        "p",
        "Its changes cannot be told from those of these runs, so they are undone only together:",
      ),
      bullets(partners(run), (id) => link("runs", id)),
    )
  );
}

const beyondUndo = (notes) => part("Limits of an undo", bullets(notes));

function steps(undo) {
  return rows(undo.steps, ({ action, path, status, detail }) => [
    h("div.line", h("strong", words(action)), code(path), status !== "planned" && badge(status)),
    prose(detail),
  ]);
}

/** A long list is folded, so that the buttons below it stay in sight. */
function preview(undo) {
  const [removed, restored] = ["remove", "restore"].map((action) =>
    count(undo.steps.filter((step) => step.action === action).length, "path"),
  );
  return [
    undo.steps.length <= UNFOLDED_PATHS
      ? steps(undo)
      : [
          h("p", h("strong", `Remove ${removed}, and restore ${restored}.`)),
          h("details", h("summary", "Every path"), steps(undo)),
        ],
    prose(FUNCTION[undo.function]),
    undo.keptIn && h("p.muted", "A copy of what it replaces is kept in ", code(undo.keptIn)),
    undo.notes.length > 0 && notice("warn", undo.notes.map(prose)),
  ];
}

/** Shows a dry run first. The real one looks at every path again before it writes. */
function confirmUndo(path, terms, about, describe) {
  function open(reply) {
    const { body, confirm } = describe(reply);
    ask({
      ...about,
      body: [body, confirm && reasonField()],
      confirm,
      kind: "danger",
      submit: (form) => postAndWait(path, { ...terms, reason: form.get("reason") }),
    });
  }
  const refusal = { title: "This cannot be undone now", subject: about.subject };
  return prepare(() => postAndWait(path, { ...terms, dryRun: true }), open, refusal);
}

export function askToUndo(detail) {
  const { id, kind } = detail.run;
  const together = partners(detail.run).length > 0;
  const title = `Undo this ${kind === "call" ? "run" : kind}?`;
  function describe({ run: { undo } }) {
    const intro =
      kind !== "call"
        ? "Each of its calls is undone, the last first, with its tool's rollback function if it has one."
        : undo.steps.length || undo.function
          ? INTRO
          : "There is nothing to put back. The run is only marked as undone.";
    return {
      body: [h("p.muted", intro), preview(undo)],
      confirm: together ? "Undo them together" : "Undo",
    };
  }
  const about = { title, subject: named(detail), id };
  return confirmUndo(`${one(RUNS, id)}/rollback`, { together }, about, describe);
}

export function askToUndoSession(id) {
  function describe({ items, message }) {
    const undos = items.map((run) => run.undo).filter((undo) => undo?.status === "planned");
    const left = items.filter((run) => run.undo?.status !== "planned");
    const functions = undos.filter((undo) => undo.function).length;
    // Runs are undone newest first, so the oldest one's step says how a path ends.
    const byPath = new Map(undos.flatMap((undo) => undo.steps).map((step) => [step.path, step]));
    const limited = items.filter((run) => run.undo?.notes.length > 0);
    const body = [
      h("p", message),
      preview({ steps: [...byPath.values()], notes: [] }),
      functions > 0 && h("p", `${count(functions, "rollback function")} will be called.`),
      limited.length > 0 &&
        notice(
          "warn",
          h("p", "An undo may not take back all that these did:"),
          bullets(limited, (run) => [
            link("runs", run.id, run.goal),
            ": ",
            run.undo.notes.join(" "),
          ]),
        ),
      left.length > 0 &&
        notice(
          "warn",
          h("p", "These have no way back, and their effects stay:"),
          bullets(left, (run) => link("runs", run.id, run.goal)),
        ),
    ];
    return { body, confirm: undos.length > 0 && "Undo" };
  }
  const about = { title: "Undo this session?", subject: h("strong", id), id };
  return confirmUndo(`${one(SESSIONS, id)}/rollback`, {}, about, describe);
}
