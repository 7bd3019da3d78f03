import { redraw } from "../lib/address.js";
import { ApiError, sessionEnded, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { code, message, notice } from "../parts/basics.js";
import { field } from "../parts/feedback.js";

let problem = null;

export async function trySignIn(token) {
  problem = null;
  try {
    await signIn(token);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    problem = error.message;
  }
}

export function signInPage() {
  async function onsubmit(event) {
    event.preventDefault();
    await trySignIn(event.target.elements.token.value);
    redraw();
  }
  const input = {
    name: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", h("img", { src: "console/icon.svg", alt: "" }), "Sign in to pev"),
    sessionEnded && h("div", { key: "ended", role: "status" }, notice("warn", sessionEnded)),
    field("Token", h("input", input)),
    problem && h("div", { role: "alert" }, notice("bad", h("p", message(problem)))),
    h("button.primary", { key: "submit" }, "Sign in"),
    h("p.muted", "To make a token, run this beside the settings file:"),
    code("pev token create --name NAME --role operator"),
  );
}
