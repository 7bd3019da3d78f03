// The bar at the top of every page.

import { href } from "../lib/address.js";
import { isAnswering, session, signOut } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isLive } from "../lib/live.js";
import { attempt } from "./feedback.js";

const LINKS = ["Inbox", "Sessions", "Runs", "Bundles", "Ledger", "Controls", "Overview"];
const THEME = "pev-theme";

export function bar(current, waiting) {
  const link = (title) => {
    const section = title.toLowerCase();
    const count = section === "inbox" && waiting > 0 && h("span.count", waiting);
    return h(
      "a",
      { href: href(section), "aria-current": section === current && "page" },
      title,
      count,
    );
  };
  return [
    h("a.brand", { href: href("inbox") }, h("img", { src: "console/icon.svg", alt: "" }), "pev"),
    h("nav", { "aria-label": "Sections" }, LINKS.map(link)),
    h(
      "div.account",
      connection(),
      h("span.who", h("strong", session.name), h("span.role", ` ${session.role}`)),
      h("button.quiet", { type: "button", onclick: switchTheme }, "Theme"),
      session.authMode !== "host" &&
        h("button.quiet", { type: "button", onclick: () => attempt(signOut) }, "Sign out"),
    ),
  ];
}

export function banner() {
  const effect = " Calls are recorded and checked, but none is held for approval or refused.";
  return session.observe && h("p", h("strong", "Observe mode: nothing is enforced."), effect);
}

function connection() {
  if (!isAnswering()) return h("span.stream.lost", "No answer");
  return isLive() ? h("span.stream.live", "Live") : h("span.stream", "Connecting");
}

export function restoreTheme() {
  const theme = storage()?.getItem(THEME);
  if (theme) document.documentElement.dataset.theme = theme;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  // Going back to the system's theme follows it again from then on.
  if (dataset.theme !== system) return storage()?.setItem(THEME, dataset.theme);
  delete dataset.theme;
  storage()?.removeItem(THEME);
}

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // the browser may forbid it
  }
}
