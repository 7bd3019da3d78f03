// All that waits for a person. The open request is the one in the address, and only the reader
// changes that: whatever happens to the list, a key cannot reach a request that they have not opened.

import { here, href } from "../lib/address.js";
import { isOperator, readRun } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago, left } from "../lib/time.js";
import { badge, count, empty, heading, risk } from "../parts/basics.js";
import { filterForm, noMatches, RISKS } from "../parts/filters.js";
import { requestPane } from "../parts/request.js";
import { reviewTicks, selectionBar, tickBox, toggle } from "../parts/selection.js";

// As in inbox.css: below this, the list and the request take turns on the screen.
const SIDE_BY_SIDE = matchMedia("(min-width: 56rem)");
const NEEDS = [
  ["decision", "A decision"],
  ["resolution", "Resolving"],
];

// What was last read, for the keys; and what was last on the screen, for scrolling.
let view = { queue: [], opened: null };
let seen = {};

// Oldest first, so that a new request moves no other, and none is hidden for being old.
export const inboxQuery = ({ query }) => ({ needs: "any", oldestFirst: true, ...query });

export async function inboxPage({ id, query }, pending) {
  const read = (id) => id && readRun(id);
  let [inbox, detail] = await Promise.all([pending, read(id)]);
  const { items: queue, nextCursor } = inbox;
  const isCurrent = () =>
    JSON.stringify([here().section, here().query]) === JSON.stringify(["inbox", query]);
  if (!id && queue.length && SIDE_BY_SIDE.matches && isCurrent()) {
    id = here().id ?? queue[0].id;
    history.replaceState(null, "", href("inbox", id, query));
    detail = await read(id);
  }
  const { cursor, ...chosen } = query;
  const filtered = Object.keys(chosen).length > 0;
  const later = nextCursor && href("inbox", null, { ...chosen, cursor: nextCursor });
  if (isCurrent()) {
    view = { queue, opened: detail?.run, later };
    reviewTicks(chosen, inbox);
  }
  const title = heading("Inbox", summary(inbox));
  if (!detail && !filtered && inbox.matching === 0) {
    const advice = "When an agent needs approval, its request appears here at once.";
    return [title, h("div.card", empty("Nothing is waiting.", advice))];
  }
  const next =
    detail && (neighbour(queue, detail.run, 1) ?? queue.find((other) => other.id !== id));
  return [
    title,
    filterForm("inbox", filters(inbox), chosen),
    h(
      detail ? "div.inbox.opened" : "div.inbox",
      { key: "inbox" },
      h(
        "div.queue",
        h(
          "div.card.flush",
          selectionBar(chosen, inbox),
          h(
            "nav",
            { "aria-label": "Requests" },
            queue.length
              ? h(
                  "ul",
                  queue.map((request) => entry(request, id, query)),
                )
              : filtered
                ? noMatches()
                : empty("Nothing else is waiting."),
          ),
        ),
        h(
          "div.pager",
          cursor && h("a", { href: href("inbox", null, chosen) }, "← Oldest"),
          later && h("a", { href: later }, "Newer →"),
        ),
        keyHelp(),
      ),
      detail &&
        requestPane(detail, href("inbox", null, query), next && href("inbox", next.id, query)),
    ),
  ];
}

function summary({ toDecide, toResolve }) {
  const unresolved = h(
    "a",
    { href: href("inbox", null, { needs: "resolution" }) },
    `${count(toResolve, "run")} to resolve`,
  );
  return [
    `${count(toDecide, "request")} to decide`,
    toResolve > 0 && [" and ", unresolved],
    toResolve > 0 ? ", each oldest first." : ", oldest first.",
  ];
}

function filters({ sessions, actors, tools }) {
  const choices = (counts) =>
    Object.entries(counts).map(([name, runs]) => [name, `${name} (${runs})`]);
  return {
    search: ["Search"],
    sourceSessionId: ["Session", choices(sessions)],
    actorId: ["Actor", choices(actors)],
    toolName: ["Tool", choices(tools)],
    riskLevel: ["Risk", RISKS],
    needs: ["Needs", NEEDS],
  };
}

function entry(request, openId, query) {
  const isRequest = request.needs === "decision";
  const who = [request.sourceSessionId, request.actorId].filter(Boolean).join(" · ");
  return h(
    "li",
    { key: request.id },
    tickBox(request),
    h(
      "a",
      { href: href("inbox", request.id, query), "aria-current": request.id === openId && "true" },
      h(
        "div.line",
        h("strong.cut", request.goal),
        isRequest ? risk(request.riskLevel) : badge("escalated", "To resolve"),
      ),
      request.subject && h("code.clamped", request.subject),
      request.stillNeeds && h("div.line", h("span.cut.caution", votes(request))),
      h(
        "div.line.muted",
        h("span.cut", who || "Unnamed caller"),
        isRequest
          ? h(
              "span",
              request.callerState !== "parked" && `${request.callerState} · `,
              left(request.expiresAtUtc),
            )
          : ago(request.startedAtUtc),
      ),
    ),
  );
}

function votes({ approvedBy, stillNeeds }) {
  const so = approvedBy.length ? `Approved by ${approvedBy.join(", ")}; needs` : "Needs";
  return `${so} ${stillNeeds}`;
}

function keyHelp() {
  const key = (name) => h("kbd", name);
  return h(
    "div.keys",
    h("p", key("j"), " ", key("k"), " next, previous"),
    h("p", key("/"), " search"),
    isOperator() && [
      h("p", key("x"), " select"),
      h("p", key("a"), " then ", key("Enter"), " approve"),
      h("p", key("r"), " then ", key("Ctrl+Enter"), " reject, with a reason"),
    ],
  );
}

/** After each drawing: a request opens at its top, where its outcome also appears. */
export function inboxShown() {
  const now = {
    id: document.querySelector(".request")?.key,
    ended: Boolean(document.querySelector(".outcome")),
  };
  const row = (id) => [...document.querySelectorAll(".queue li")].find((item) => item.key === id);
  if (now.id && now.id !== seen.id) row(now.id)?.scrollIntoView({ block: "nearest" });
  if (now.id && (now.id !== seen.id || now.ended !== seen.ended)) scrollTo(0, 0);
  // Back in the list on a phone, the reader goes on from where they were.
  if (!now.id && seen.run)
    (row(seen.id) ?? row(neighbour(view.queue, seen.run, 1)?.id))?.scrollIntoView({
      block: "center",
    });
  seen = { ...now, run: now.id && view.opened };
}

export function inboxKeys(event) {
  const typing = event.target.closest?.("input:not([type=checkbox]), textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!document.querySelector(".inbox") || document.querySelector("dialog[open]")) return;
  const focus = (selector) => document.querySelector(selector)?.focus();
  if (event.key === "j" || event.key === "k") step(event.key === "j" ? 1 : -1);
  else if (event.key === "/") focus("#filter-search");
  // While another request is loading, the one on the screen is no longer the one that is meant.
  else if (document.querySelector(".request")?.key !== here().id) return;
  else if (event.key === "a") focus(".decision .approve");
  else if (event.key === "r") focus(".decision textarea");
  else if (event.key === "x") toggle(view.queue.find(({ id }) => id === here().id));
  else return;
  event.preventDefault();
}

function step(by) {
  const { id, query } = here();
  const { queue, opened, later } = view;
  const listed = queue.find((request) => request.id === id);
  const from = listed ?? opened;
  let next = from ? neighbour(queue, from, by) : queue[0];
  // After the last has been decided, the way goes on with those that were passed over.
  if (!next && !listed && by > 0 && !later) next = queue[0];
  const address = next ? href("inbox", next.id, query) : by > 0 && later;
  if (!address) return;
  document.activeElement.blur();
  location.hash = address;
}

/** The request after or before a run. One that has left the queue still has its place by age. */
function neighbour(queue, run, by) {
  const index = queue.findIndex(({ id }) => id === run.id);
  if (index >= 0) return queue[index + by];
  const needs = run.resolution || run.reconciled ? "resolution" : "decision";
  const isLater = (other) =>
    other.needs === needs ? other.startedAtUtc > run.startedAtUtc : other.needs === "resolution";
  return by > 0 ? queue.find(isLater) : queue.findLast((other) => !isLater(other));
}
