// Agents' sessions, and the report on a session, task or plan.

import { href } from "../lib/address.js";
import { download, get, isOperator, one, PAUSES, RUNS, SESSIONS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, when } from "../lib/time.js";
import {
  badge,
  button,
  card,
  code,
  count,
  empty,
  facts,
  heading,
  link,
  notice,
  tone,
} from "../parts/basics.js";
import { failure, observedBadge, status } from "../parts/call.js";
import { attempt } from "../parts/feedback.js";
import { listing } from "../parts/listing.js";
import { askToPauseSession, pauseNotice } from "../parts/pauses.js";
import { mainCards, sideCards } from "../parts/report.js";
import { askToUndo, askToUndoSession } from "../parts/undo.js";

const TIMELINE = 30;
const EVERY_PAUSE = { limit: 500 };
const VERDICTS = {
  verified: ["verified", "Verified"],
  unchecked: ["plain", "Not checked"],
  failed: ["failed", "Failed"],
  open: ["active", "Not finished"],
  undone: ["plain", "Undone"],
  stopped: ["plain", "Stopped"],
};
// A count of verified runs would say nothing of whether the work is done, so a list has only these.
const NOTABLE = {
  awaiting_approval: "waiting",
  executing: "running",
  verifying: "being checked",
  escalated: "escalated",
  failed: "failed",
  rejected: "rejected",
  cancelled: "cancelled",
  rolled_back: "undone",
};

const pausesOf = (pauses, sessionId, actors) =>
  pauses.filter(
    ({ pause }) =>
      [null, sessionId].includes(pause.sessionId) && [null, ...actors].includes(pause.actorId),
  );

export async function sessionsPage(place) {
  const { items: pauses } = await get(PAUSES, EVERY_PAUSE);
  const isPaused = ({ id, actorId }) =>
    pausesOf(pauses, id, [actorId]).some(({ pause }) => pause.tool === "*");
  return [
    heading("Sessions", "Each agent's piece of work, the latest first."),
    await listing(place, {
      path: SESSIONS,
      columns: {
        Session: (session) => [
          link("sessions", session.id, session.id),
          isPaused(session) && [" ", badge("warning", "Paused")],
          h("p.muted.clamped", session.title),
        ],
        Runs: ({ runs }) => runs.toLocaleString("en"),
        "Of them": ({ statuses }) => {
          const found = Object.keys(NOTABLE).filter((name) => name in statuses);
          const counts = found.map((name) => badge(name, `${statuses[name]} ${NOTABLE[name]}`));
          return counts.length > 0 && h("div.line.counts", counts);
        },
        Actor: (session) => session.actorId,
        "Last run": (session) => ago(session.lastRunAtUtc),
      },
      nothing: empty(
        "No sessions yet.",
        "Calls belong to one when they are made inside ",
        code("pev.context(session_id=...)"),
        ", or through an adapter.",
      ),
    }),
  ];
}

export async function sessionPage(place) {
  const { id } = place;
  const path = one(SESSIONS, id);
  const { report } = await get(path);
  const undo = () => askToUndoSession(id);
  return reportView(place, report, { path, sessionId: id, runs: { sourceSessionId: id }, undo });
}

/** For a task or a plan. */
export async function reportPage(place) {
  const path = one(RUNS, place.id);
  const [{ report }, detail] = await Promise.all([get(`${path}/report`), get(`${path}/detail`)]);
  const { run } = detail;
  return reportView(place, report, {
    path,
    run,
    sessionId: run.sourceSessionId,
    runs: { [`${run.kind}Id`]: run.id },
    undo: detail.actions.includes("rollback") && (() => askToUndo(detail)),
  });
}

async function reportView(place, report, { path, run, sessionId, runs, undo }) {
  const cursor = place.query.before ?? "";
  const [calls, { items }] = await Promise.all([
    get(RUNS, { ...runs, limit: TIMELINE, cursor }),
    get(PAUSES, EVERY_PAUSE),
  ]);
  const pauses = pausesOf(items, sessionId, report.actors);
  const isPaused = pauses.some(({ pause }) => pause.tool === "*");
  const [standing, verdict] = VERDICTS[report.verdict];
  const save = (label, part, ending) =>
    button(label, () => attempt(() => download(`${path}/${part}`, `${report.id}.${ending}`)));
  return [
    heading(
      run ? run.goal : `Session ${report.id}`,
      [
        run && `A ${run.kind} of `,
        count(report.calls, "call"),
        ", last active ",
        ago(report.updatedAtUtc),
      ],
      save("Markdown", "markdown", "md"),
      save("Receipt", run?.kind === "plan" ? "receipt?steps=true" : "receipt", "receipt.json"),
      isOperator() && [
        sessionId && !isPaused && button("Pause session…", () => askToPauseSession(sessionId)),
        undo && button("Undo…", undo),
      ],
    ),
    h(
      "div.verdict",
      { key: "verdict" },
      notice(
        tone(standing),
        h("p", h("strong", `${verdict}.`), " ", report.summary),
        limits(report),
      ),
    ),
    pauses.map((entry) => pauseNotice(entry, "Matching calls are refused.")),
    h(
      "div.columns",
      { key: "columns" },
      h("div", mainCards(report), timeline(place, calls)),
      h(
        "div",
        sideCards(report),
        card(
          "About",
          facts({
            Run: run && link("runs", run.id),
            Session: run && link("sessions", sessionId, sessionId),
            Actors: report.actors.join(", "),
            Folder: code(report.folder),
            Started: when(report.startedAtUtc),
            Calls: h("a", { href: href("runs", null, runs) }, "List and filter them"),
          }),
          h("p.muted.footnote", "Only governed calls are on record."),
        ),
      ),
    ),
  ];
}

function limits({ observed, calls, pruned }) {
  const lead = observed === calls ? "Nothing was enforced" : "Not everything was enforced";
  return [
    observed > 0 && h("p", `${lead}: ${observed} of ${count(calls, "call")} ran in observe mode.`),
    pruned > 0 && h("p", `It is incomplete: ${count(pruned, "run")} had their content pruned.`),
  ];
}

function timeline({ section, id, query }, { items, subjects, nextCursor }) {
  const entry = (run) =>
    h(
      "li",
      { key: run.id },
      h(
        "div.line",
        h("strong", link(run.kind === "call" ? "runs" : "reports", run.id, run.goal)),
        status(run),
        observedBadge(run),
        h("span.end.muted", ago(run.startedAtUtc)),
      ),
      run.kind === "call" && subjects[run.id] && h("code.clamped", subjects[run.id]),
      failure(run) && h("p.muted.clamped", failure(run)),
    );
  const onclick = ({ target }) => target.closest(".card").scrollIntoView();
  const older = nextCursor && href(section, id, { before: nextCursor });
  return card(
    "Timeline, latest first",
    items.length > 0 && [
      h("ol.timeline", items.map(entry)),
      h(
        "div.pager",
        query.before && h("a", { href: href(section, id), onclick }, "← Latest"),
        older && h("a", { href: older, onclick }, "Older →"),
      ),
    ],
  );
}
