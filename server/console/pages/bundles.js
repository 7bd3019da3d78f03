// Evidence bundles, and the contracts that they name.

import { BUNDLES, CONTRACTS, download, get, isOperator, one, RUNS } from "../lib/api.js";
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
  metaFacts,
  notice,
  prose,
  risk,
  whoFacts,
  words,
} from "../parts/basics.js";
import { caveat, status } from "../parts/call.js";
import { attempt } from "../parts/feedback.js";
import { DATES } from "../parts/filters.js";
import { listing } from "../parts/listing.js";
import {
  askForReview,
  checkList,
  contractParts,
  earlierRound,
  evidenceParts,
  reviewList,
  rounds,
} from "../parts/records.js";

export async function bundlesPage(place) {
  return [
    heading("Bundles", "What happened, what was checked, and what remains uncertain."),
    await listing(place, {
      path: BUNDLES,
      filters: {
        confidence: ["Confidence", ["high", "medium", "low", "unknown"]],
        sourceSessionId: ["Session"],
        actorId: ["Actor"],
        tag: ["Tag"],
        ...DATES,
      },
      columns: {
        Bundle: (bundle) => [
          link("bundles", bundle.id, bundle.title || bundle.id),
          h("p.muted", bundle.summary),
        ],
        Confidence: (bundle) => words(bundle.confidence),
        Checks: (bundle) => {
          const [latest, ...earlier] = rounds(bundle);
          return [
            tally(latest),
            earlier.length > 0 && h("p.muted", `after ${count(earlier.length, "earlier round")}`),
          ];
        },
        Session: (bundle) => bundle.sourceSessionId,
        Created: (bundle) => ago(bundle.createdAtUtc),
      },
      nothing: empty("No bundles yet.", "Each run gets one, and programs can post their own."),
    }),
  ];
}

function tally(checks) {
  const failed = checks.filter((check) => check.status === "failed").length;
  return failed
    ? badge("failed", `${failed} of ${checks.length} failed`)
    : count(checks.length, "check");
}

export async function bundlePage({ id }) {
  const { bundle } = await get(one(BUNDLES, id));
  const [latest, ...earlier] = rounds(bundle);
  return [
    heading(
      bundle.title || bundle.id,
      prose(bundle.summary),
      button("Receipt", () =>
        attempt(() => download(`${one(BUNDLES, id)}/receipt`, `${id}.receipt.json`)),
      ),
      isOperator() && button("Add a review…", () => askForReview(bundle)),
    ),
    caveatNotice(await runOf(bundle)),
    h(
      "div.columns",
      { key: "columns" },
      h(
        "div",
        card(
          "Checks",
          checkList(latest),
          earlier.map((checks, age) =>
            earlierRound(checks, `round ${earlier.length - age}, `, tally(checks)),
          ),
        ),
        card("Evidence", evidenceParts(bundle)) ||
          h("div.card", empty("This bundle has no items yet.")),
      ),
      h(
        "div",
        card("Reviews", reviewList(bundle)),
        about(bundle, {
          Confidence: words(bundle.confidence),
          Contract: link("contracts", bundle.harnessContractId),
          Call: code(bundle.toolCallId),
          Proposal: code(bundle.learningProposalId),
          Automation: code(bundle.automationRunId),
        }),
      ),
    ),
  ];
}

export async function contractPage({ id }) {
  const { contract } = await get(one(CONTRACTS, id));
  const run = await runOf(contract);
  return [
    heading(
      contract.goal || contract.id,
      h(
        "div.line",
        run?.status === "verified" ? status(run) : badge(contract.status),
        risk(contract.riskLevel),
      ),
    ),
    caveatNotice(run),
    h(
      "div.columns",
      { key: "columns" },
      h("div", card("Contract", contractParts(contract, { observed: run?.observed }))),
      h(
        "div",
        about(contract, {
          Approved: when(contract.approvedAtUtc),
          Completed: when(contract.completedAtUtc),
        }),
      ),
    ),
  ];
}

const runOf = async ({ runId }) => runId && (await get(one(RUNS, runId))).run;
const caveatNotice = (run) => run && caveat(run) && notice("warn", caveat(run));

function about(record, own) {
  const common = {
    Id: code(record.id),
    Run: link("runs", record.runId),
    Created: when(record.createdAtUtc),
    Updated: record.updatedAtUtc !== record.createdAtUtc && when(record.updatedAtUtc),
  };
  return card(
    "About",
    facts([...Object.entries({ ...common, ...own, ...whoFacts(record) }), ...metaFacts(record)]),
  );
}
