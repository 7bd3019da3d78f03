// What bears on a decision, beside the call itself: the user's words, budgets, votes and edits.

import { h } from "../lib/dom.js";
import { ago } from "../lib/time.js";
import { code, link, muted, part, prose, rows } from "./basics.js";
import { draws } from "./budgets.js";
import { pauseNotice } from "./pauses.js";

export const intent = (run) => part("The user asked", run.intent && quote(run.intent));
export const quote = (text) => h("blockquote.quote", prose(text));

export function grounds({ run, budgets, pause, stillNeeds }) {
  const waits = run.status === "awaiting_approval";
  return [
    part("Budgets", draws(budgets)),
    part(
      "Votes",
      run.quorum && [
        rows(run.votes, ({ by, atUtc, reason }) => [
          h("div.line", h("strong", by), "approved", h("span.end", ago(atUtc))),
          prose(reason),
        ]),
        waits && stillNeeds && h("p", "It still needs ", h("strong", stillNeeds), "."),
      ],
    ),
    pause && pauseNotice(pause, "While that lasts, this call is refused even if it is approved."),
  ];
}

/** The new values are the run's arguments, which are shown whole. */
export function editNote({ edit }) {
  const names = edit && code(Object.keys(edit.after).join(", "));
  return (
    edit &&
    h(
      "p",
      { key: "edit" },
      h("strong", edit.by),
      " changed ",
      names,
      ". ",
      muted("See ", link("runs", edit.runId, "what the agent asked for"), "."),
    )
  );
}
