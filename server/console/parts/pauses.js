// Makes, shows and ends pauses.

import { isOperator, one, PAUSES, post, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ago } from "../lib/time.js";
import { button, muted, notice, prose } from "./basics.js";
import { ask, field, reasonField } from "./feedback.js";

const EFFECT =
  "Until it is resumed, matching calls are refused, even approved ones. Tools that are running go on.";

const unenforced = () =>
  session.observe && notice("warn", "In observe mode a pause stops nothing. Calls still run.");

export function askForPause() {
  const text = (name) => h("input", { name, autocapitalize: "off", spellcheck: "false" });
  const given = (form) => [...form].map(([name, value]) => [name, value.trim() || null]);
  ask({
    title: "Pause calls",
    body: [
      h("p.muted", EFFECT, " With every field blank, all governed calls are paused."),
      unenforced(),
      field("Tool", text("tool"), "(a name, or a pattern with *; blank for any)"),
      field("Session", text("sessionId"), "(blank for any)"),
      field("Actor", text("actorId"), "(blank for any)"),
      reasonField(),
    ],
    confirm: "Pause",
    kind: "danger",
    submit: (form) => post(PAUSES, Object.fromEntries(given(form))),
  });
}

export function askToPauseSession(sessionId) {
  ask({
    title: "Pause this session?",
    subject: h("strong", sessionId),
    id: sessionId,
    body: [h("p.muted", EFFECT), unenforced(), reasonField()],
    confirm: "Pause",
    kind: "danger",
    submit: (form) => post(PAUSES, { sessionId, reason: form.get("reason") }),
  });
}

export function resumeButton(entry) {
  const confirm = () =>
    ask({
      title: "End this pause?",
      subject: [h("strong", entry.actionSummary), prose(entry.decisionReason), muted(entry.id)],
      id: entry.id,
      body: [h("p.muted", "The calls that it refused can then be made again."), reasonField()],
      confirm: "Resume",
      submit: (form) => post(`${one(PAUSES, entry.id)}/resume`, Object.fromEntries(form)),
    });
  return isOperator() && entry.status === "active" && button("Resume…", confirm);
}

export function pauseNotice(entry, effect) {
  return h(
    "div.paused",
    { key: entry.id },
    notice(
      "warn",
      h(
        "div",
        h(
          "p",
          h("strong", entry.actionSummary),
          " · ",
          entry.decidedBy,
          ", ",
          ago(entry.createdAtUtc),
        ),
        prose(entry.decisionReason),
        h("p", effect),
      ),
      resumeButton(entry),
    ),
  );
}
