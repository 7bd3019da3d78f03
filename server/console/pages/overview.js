// Figures about recent runs.

import { href } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { duration, when } from "../lib/time.js";
import { card, code, count, empty, heading, tabs } from "../parts/basics.js";

const PERIODS = [
  ["1", "Hour"],
  ["24", "Day"],
  ["168", "Week"],
  ["720", "30 days"],
];
// From the bottom of a column up.
const OUTCOMES = [
  { label: "Verified", tone: "good", statuses: ["verified"] },
  { label: "Rejected or cancelled", tone: "plain", statuses: ["rejected", "cancelled"] },
  { label: "Escalated", tone: "warn", statuses: ["escalated"] },
  { label: "Failed or undone", tone: "bad", statuses: ["failed", "rolled_back"] },
  {
    label: "Open",
    tone: "busy",
    statuses: ["planned", "awaiting_approval", "executing", "verifying"],
  },
];
const CAVEAT =
  "For a verified run with no check of its own, the tool reported success; its effect was not checked.";

// One failure among thousands of runs is drawn larger than its share, so that it can be seen.
const SMALLEST_BAR = 0.02;

const visible = (size, scale) => size && Math.max(size, scale * SMALLEST_BAR);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const inSpan = ({ counts }, statuses = Object.keys(counts)) =>
  sum(statuses.map((status) => counts[status] ?? 0));

export async function overviewPage({ query: { hours = "24" } }) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const overview = await get("admin/harness/pev/overview", { hours, timeZone });
  const { spans, spanSeconds, failingTools, approvalWaits: waits } = overview;
  const total = (statuses) => sum(spans.map((span) => inSpan(span, statuses)));
  const since = spans[0].startUtc;
  const runs = (filters) => href("runs", null, { ...filters, createdFromUtc: since });
  const share = (part, whole, noun) =>
    whole > 0 && `${percent(part, whole)} of ${count(whole, noun)}`;
  const recovered = overview.everFailed - total(["failed"]);
  return [
    heading("Overview", ["The runs that started since ", when(since), "."]),
    tabs("overview", "hours", hours, PERIODS),
    h(
      "div.figures",
      figure(
        "Waiting now",
        overview.pending,
        href("inbox", null, { needs: "decision" }),
        "however old",
      ),
      figure("Runs", total(), runs()),
      figure(
        "Asked a person",
        overview.asked,
        runs({ asked: true }),
        share(overview.asked, total(), "run"),
      ),
      figure(
        "Effect checked",
        overview.effectChecked,
        runs({ effectChecked: true }),
        share(overview.effectChecked, total(["verified"]), "verified run"),
      ),
      figure(
        "Ever failed",
        overview.everFailed,
        runs({ everFailed: true }),
        recovered > 0 && `${recovered.toLocaleString("en")} undone or checked again`,
      ),
      figure("Escalated", total(["escalated"]), runs({ status: "escalated" })),
    ),
    card(
      "How they stand, by when they started",
      total() === 0
        ? empty("No runs in this period.", "Choose a longer one.")
        : [
            columns(spans, spanSeconds),
            h(
              "ul.legend",
              OUTCOMES.map(({ label, tone, statuses }) =>
                h(`li.${tone}`, `${label} `, h("strong", total(statuses))),
              ),
            ),
            h("p.muted.footnote", CAVEAT),
          ],
    ),
    h(
      "div.columns.even",
      { key: "columns" },
      card(
        "Tools that failed a check at least once",
        failingTools.length
          ? bars(
              "bad",
              failingTools.map((tool) => toolBar(tool, runs)),
            )
          : empty("None has failed in this period."),
      ),
      card(
        "How long approvals wait",
        waits.count === 0
          ? empty("Nobody has decided a request in this period.")
          : [
              h(
                "p.muted",
                `${count(waits.count, "decision")}: half within ${duration(waits.medianSeconds)}, nine in ten within ${duration(waits.p90Seconds)}.`,
              ),
              bars("busy", waits.bands.map(waitBar)),
            ],
      ),
    ),
  ];
}

/** It never rounds a few to none, or most to all. */
function percent(part, whole) {
  const rounded = Math.round((100 * part) / whole);
  if (rounded === 0 && part > 0) return "Under 1%";
  return rounded === 100 && part < whole ? "Over 99%" : `${rounded}%`;
}

function figure(label, number, address, note) {
  return h(
    "a.card.figure",
    { href: address },
    h("span.muted", label),
    h("strong", number.toLocaleString("en")),
    note && h("span.muted.footnote", note),
  );
}

function columns(spans, seconds) {
  const options =
    seconds >= 86400
      ? { month: "short", day: "numeric" }
      : { weekday: seconds > 3600 ? "short" : undefined, hour: "numeric", minute: "2-digit" };
  const time = (span) => new Date(span.startUtc).toLocaleString(undefined, options);
  const top = 2 * Math.ceil(Math.max(...spans.map((span) => inSpan(span))) / 2);
  const busy = spans.filter((span) => inSpan(span));
  const told = (span) => {
    const present = OUTCOMES.filter(({ statuses }) => inSpan(span, statuses));
    return `${time(span)}: ${present.map(({ label, statuses }) => `${inSpan(span, statuses)} ${label.toLowerCase()}`).join(", ")}`;
  };
  const column = (span) => {
    let y = top;
    return svg(
      "g",
      svg("title", told(span)),
      OUTCOMES.map(({ tone, statuses }) => {
        const height = visible(inSpan(span, statuses), top);
        y -= height;
        return (
          height > 0 &&
          svg(`rect.${tone}`, { x: spans.indexOf(span) + 0.12, y, width: 0.76, height })
        );
      }),
    );
  };
  const box = { viewBox: `0 0 ${spans.length} ${top}`, preserveAspectRatio: "none" };
  return h(
    "div.chart",
    h(
      "div.scale",
      [top, top / 2, 0].map((number) => h("span", number)),
    ),
    svg(
      "svg",
      { ...box, role: "img", "aria-label": busy.map(told).join("; ") },
      [0, top / 2, top].map((y) => svg("line", { x1: 0, x2: spans.length, y1: y, y2: y })),
      busy.map(column),
    ),
    h(
      "div.times",
      [spans[0], spans[spans.length >> 1], spans.at(-1)].map((span) => h("span", time(span))),
    ),
  );
}

function toolBar({ toolName, failed, total }, runs) {
  return {
    label: h("a", { href: runs({ toolName, everFailed: true }) }, code(toolName)),
    share: failed / total,
    text: `${failed} of ${total}`,
  };
}

function waitBar({ upToSeconds, count: value }, index, bands) {
  const [from, to] = [bands[index - 1]?.upToSeconds, upToSeconds].map(
    (end) => end && duration(end),
  );
  const label = from && to ? `${from} to ${to}` : to ? `Up to ${to}` : `Over ${from}`;
  return { label, share: value / sum(bands.map((band) => band.count)), text: value };
}

function bars(tone, items) {
  return h(
    "ul.bars",
    items.map(({ label, share, text }) =>
      h(
        "li",
        h("span", label),
        svg(
          "svg",
          { "aria-hidden": "true" },
          svg(`rect.${tone}`, { width: `${100 * visible(share, 1)}%`, height: "100%", rx: 3 }),
        ),
        h("span", text),
      ),
    ),
  );
}
