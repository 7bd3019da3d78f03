import { RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/time.js";
import { badge, code, empty, heading, link } from "../parts/basics.js";
import { caveat, failure, observedBadge, status } from "../parts/call.js";
import { DATES, RISKS } from "../parts/filters.js";
import { listing } from "../parts/listing.js";

const STATUSES = [
  "awaiting_approval",
  "executing",
  "verifying",
  "verified",
  "failed",
  "escalated",
  "rejected",
  "cancelled",
  "rolled_back",
];

export async function runsPage(place) {
  return [
    heading("Runs", "Every governed call, newest first."),
    await listing(place, {
      path: RUNS,
      filters: {
        status: ["Status", STATUSES],
        riskLevel: ["Risk", RISKS],
        toolName: ["Tool"],
        sourceSessionId: ["Session"],
        actorId: ["Actor"],
        ...DATES,
      },
      columns: {
        Goal: (run, { subjects }) => [
          link("runs", run.id, run.goal),
          subjects[run.id] && h("code.clamped", subjects[run.id]),
          run.status === "failed" && h("p.muted.clamped", failure(run)),
          run.planId && h("p.muted", `Step ${run.position} of a plan`),
          caveat(run),
        ],
        Status: (run) => [status(run), h("p", observedBadge(run))],
        Tool: (run) => code(run.toolName),
        Risk: (run) => badge(run.riskLevel),
        Session: (run) => [
          link("sessions", run.sourceSessionId, run.sourceSessionId),
          h("p.muted", run.actorId),
        ],
        Started: (run) => ago(run.startedAtUtc),
      },
      nothing: empty(
        "No runs yet.",
        "A run appears when an agent calls a governed tool. To see some, try ",
        code("pev demo --serve"),
        ".",
      ),
    }),
  ];
}
