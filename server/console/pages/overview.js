// Figures about recent runs.

import { href } from "../lib/address.js";
import { get } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import { duration } from "../lib/time.js";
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

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const inSpan = ({ counts }, statuses = Object.keys(counts)) =>
  sum(statuses.map((status) => counts[status] ?? 0));

export async function overviewPage({ query: { hours = "24" } }) {
  const {
    spans,
    spanSeconds,
    failingTools,
    approvalWaits: waits,
    pending,
  } = await get("admin/harness/pev/overview", { hours });
  const total = (statuses) => sum(spans.map((span) => inSpan(span, statuses)));
  return [
    heading("Overview", "How recent runs ended, and how long people took to decide."),
    tabs("overview", "hours", hours, PERIODS),
    h(
      "div.figures",
      figure("Waiting now", pending, href("inbox")),
      figure("Runs", total(), href("runs")),
      figure("Failed", total(["failed"]), href("runs", null, { status: "failed" })),
      figure("Escalated", total(["escalated"]), href("runs", null, { status: "escalated" })),
    ),
    card(
      "Outcomes over time",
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
        "Tools that fail verification",
        failingTools.length
          ? bars("bad", failingTools.map(toolBar))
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

function figure(label, number, address) {
  return h(
    "a.card.figure",
    { href: address },
    h("span.muted", label),
    h("strong", number.toLocaleString("en")),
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
        const height = inSpan(span, statuses);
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

function toolBar({ toolName, failed, total }) {
  return {
    label: h("a", { href: href("runs", null, { toolName }) }, code(toolName)),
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
          svg(`rect.${tone}`, { width: `${100 * share}%`, height: "100%", rx: 3 }),
        ),
        h("span", text),
      ),
    ),
  );
}
