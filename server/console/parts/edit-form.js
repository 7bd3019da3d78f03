// Approves a request with some of its arguments changed.

import { here, href } from "../lib/address.js";
import { ApiError, one, post, RUNS } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { escapeUnseen, hasUnseen } from "../lib/reveal.js";
import { code, notice } from "./basics.js";
import { named } from "./call.js";
import { ask, field, reasonField } from "./feedback.js";

export function askToEdit(detail) {
  const { run } = detail;
  const isExact = ({ fidelity }) => !fidelity || fidelity.form === "path" || fidelity.isDecimal;
  const editors = detail.arguments.filter(isExact).map(editor);
  const fixed = detail.arguments.filter((value) => !isExact(value)).map(({ name }) => name);
  async function submit(form) {
    const changed = editors.flatMap((one) => one.change());
    if (changed.length === 0)
      throw new ApiError(400, "Nothing is changed. To approve it as it is, close this first.");
    // Written by hand, as JSON.parse and JSON.stringify would round large numbers.
    const body = `{"reason":${JSON.stringify(form.get("reason"))},"args":{${changed.join(",")}}}`;
    const reply = await post(`${one(RUNS, run.id)}/approve`, body);
    const { section, id, query } = here();
    if (id === run.id) location.hash = href(section, reply.run.id, query);
    return reply;
  }
  ask({
    title: "Approve with changes",
    subject: named(detail),
    id: run.id,
    body: [
      h("p.muted", "The call runs with these values instead, and the model is told what changed."),
      editors.map(({ control }) => control),
      fixed.length > 0 &&
        notice(
          "plain",
          h("p", "Not on record whole, so left as they are: ", code(fixed.join(", "))),
        ),
      reasonField(),
    ],
    confirm: "Approve as changed",
    submit,
  });
}

/** A text field would hide or alter some characters, so text that has any is edited as JSON. */
function editor({ name, json }) {
  const isText = json.startsWith('"') && !hasUnseen(JSON.parse(json));
  const before = isText ? JSON.parse(json) : escapeUnseen(json);
  const input = h("textarea.pattern.whole", {
    rows: 1,
    spellcheck: "false",
    autocapitalize: "off",
  });
  input.value = before;
  function change() {
    const text = input.value;
    if (text === before) return [];
    if (isText && hasUnseen(text))
      throw new ApiError(400, `${name} now holds an invisible character. Type it anew.`);
    try {
      if (!isText) JSON.parse(text);
    } catch {
      throw new ApiError(400, `${name} is not valid JSON. Put text in double quotes.`);
    }
    return `${JSON.stringify(name)}:${isText ? JSON.stringify(text) : text}`;
  }
  return { control: field(code(name), input, isText ? "(text)" : "(JSON)"), change };
}
