// The parts of a report on a session, task or plan.

import { h } from "../lib/dom.js";
import { ago } from "../lib/time.js";
import {
  badge,
  block,
  bullets,
  card,
  code,
  count,
  link,
  muted,
  prose,
  rows,
  words,
} from "./basics.js";
import { diffBlock } from "./files.js";
import { quote } from "./grounds.js";
import { contradiction } from "./records.js";

const UNFOLDED_DIFFS = 3;
const UNFOLDED_ROWS = 6;

/** The verdict, its grounds and the work come first. */
export function mainCards(report) {
  const listed = lister(report);
  const worstFirst = report.checks.toSorted((a, b) => urgency(b) - urgency(a));
  return [
    card("Still open", listed("open", report.open, notedRun)),
    card(
      "Asked",
      report.asked.map(quote),
      omitted(report, "asked"),
      report.claim && [h("h3", "The agent said"), quote(report.claim)],
    ),
    card("Checks", listed("checks", worstFirst, check)),
    card("Ran without enforcement", listed("unenforced", report.unenforced, notedRun)),
    card("Files, net", netChanges(report), omitted(report, "changes")),
  ];
}

export function sideCards(report) {
  const listed = lister(report);
  const latest = (name, show) => listed(name, report[name].toReversed(), show);
  const texts = (name) => [bullets(report[name]), omitted(report, name)];
  return [
    card("Not checked", bullets(gaps(report)), texts("untestedAreas")),
    card("Tasks and plans", latest("scopes", scope)),
    card("Failed calls", latest("failures", notedRun)),
    card("Commands", latest("commands", command)),
    card("Decisions", latest("decisions", decision)),
    card("Risks", texts("risks")),
    card("Assumptions", texts("assumptions")),
  ];
}

function omitted(report, name) {
  const more = report.omitted[name];
  return more > 0 && h("p.muted", `The report has no room for ${more.toLocaleString("en")} more.`);
}

const lister = (report) => (name, items, show) => {
  const folded = items.slice(UNFOLDED_ROWS);
  return [
    rows(items.slice(0, UNFOLDED_ROWS), show),
    folded.length > 0 && h("details", h("summary", `${folded.length} more`), rows(folded, show)),
    omitted(report, name),
  ];
};

const urgency = ({ superseded, status }) => (superseded ? 0 : status === "passed" ? 1 : 2);
const later = (one) => one.changedAfter && h("p.caution", "Files have changed since.");
const call = ({ runId, toolName, subject }) =>
  link("runs", runId, h("code.clamped", `${toolName} ${subject}`));

function check(one) {
  const source = link(one.byHand ? "bundles" : "runs", one.sourceId, one.name);
  return [
    h(
      "div.line",
      one.superseded ? badge("plain", "Failed earlier") : badge(one.status),
      h("strong", source),
      one.byHand && muted("added by hand"),
      h("span.end", ago(one.atUtc)),
    ),
    prose(one.summary),
    contradiction(one),
    !one.superseded && later(one),
    one.details && h("details", h("summary", "Output"), block(one.details)),
  ];
}

const notedRun = (run) => [
  call(run),
  prose(run.note),
  run.status === "rolled_back" && muted("It was undone."),
];

// Its own report has the verdict, which "verified" here would overstate if nothing was checked.
const scope = (run) => [
  h(
    "div.line",
    link("reports", run.runId, run.subject),
    run.status !== "verified" && h("span.end", badge(run.status)),
  ),
  run.note && h("p.muted.clamped", run.note),
];

const command = (run) => [
  h(
    "div.line",
    run.exitCode === null
      ? badge("plain", "No exit code")
      : badge(run.exitCode ? "warning" : "plain", `Exit ${run.exitCode}`),
    run.status !== "verified" && badge(run.status),
  ),
  link("runs", run.runId, h("code.clamped", run.subject || run.toolName)),
  later(run),
];

const decision = (one) => [
  h("div.line", h("strong", one.action), one.by && `by ${one.by}`, h("span.end", ago(one.atUtc))),
  call(one),
  prose(one.reason),
];

function gaps({ unchecked, uncheckedTools, uncaptured }) {
  const tools = Object.entries(uncheckedTools).map(([tool, calls]) => `${calls} ${tool}`);
  return [
    unchecked > 0 && `${count(unchecked, "call")} had no check of the effect: ${tools.join(", ")}.`,
    uncaptured > 0 && `${count(uncaptured, "call")} had no record made of any changes to files.`,
  ].filter(Boolean);
}

function netChanges({ changes, folder }) {
  const open = changes.filter(({ diff }) => diff).length <= UNFOLDED_DIFFS;
  const deletedFirst = changes.toSorted(
    (a, b) => (b.change === "deleted") - (a.change === "deleted"),
  );
  return deletedFirst.map(({ path, change, summary, diff }) => {
    const isWithin = folder && path.startsWith(`${folder}/`);
    const head = [
      code(isWithin ? path.slice(folder.length + 1) : path),
      badge(change === "deleted" ? "warning" : "plain", words(change)),
      muted(summary.replace(" -> ", " → ")),
    ];
    return diff
      ? h(
          "details.file",
          { key: path, open },
          h("summary", h("span.value-head", head)),
          diffBlock(diff),
        )
      : h("div.file.value-head", { key: path }, head);
  });
}
