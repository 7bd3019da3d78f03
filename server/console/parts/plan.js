// What a run asks for: one call's arguments, or a plan's steps with how each stands.

import { h } from "../lib/dom.js";
import { badge, block, code, link, notice, part, risk } from "./basics.js";
import { argumentList, caveat, failure, fidelityNote, result, shownValue, status } from "./call.js";
import { changesOf, fileChanges } from "./files.js";

export function work(detail) {
  const { run, steps } = detail;
  const isPlan = run.kind === "plan";
  return [
    isPlan
      ? part(
          "Steps",
          h(
            "ol.steps",
            steps.map((one) => step(one, detail)),
          ),
        )
      : run.kind === "task"
        ? part("Terms", detail.arguments.filter(isTerm).map(shownValue))
        : part("Arguments", argumentList(detail.arguments)),
    !isPlan && result(detail),
    run.toolRan === "no" &&
      part(
        run.status === "awaiting_approval" ? "Will change" : "Would have changed",
        fileChanges(run.preview),
      ),
    part("Changed", changesOf(run)),
  ];
}

const isTerm = ({ name, json }) => name !== "goal" && !["null", "[]"].includes(json);

export const partOf = (run) => link("runs", run.planId, `Step ${run.position} of a plan`);

function step({ action, arguments: values, fidelity, run }, { run: plan, contract }) {
  const checked = contract.verificationPlan.some(({ actionId }) => actionId === action.id);
  const idle = plan.status !== "awaiting_approval" && badge("not_run");
  return h(
    "li",
    { key: action.id },
    h(
      "div.line",
      h("strong", run ? link("runs", run.id, action.title) : action.title),
      code(action.toolName),
      risk(action.riskLevel),
      h("span.end", run ? status(run) : idle),
    ),
    run ? caveat(run) : !checked && h("p.caution", "Its effect will not be checked."),
    run && failure(run) && notice("bad", block(failure(run))),
    argumentList(values),
    fidelityNote(fidelity),
    run && changesOf(run),
  );
}
