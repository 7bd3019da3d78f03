// Draws the page that the address names, and again whenever the store changes.

import { here, href, takeToken } from "./lib/address.js";
import * as api from "./lib/api.js";
import { h, patch } from "./lib/dom.js";
import { listen, stopListening } from "./lib/live.js";
import { tick } from "./lib/time.js";
import { bundlePage, bundlesPage, contractPage } from "./pages/bundles.js";
import { controlsPage } from "./pages/controls.js";
import { inboxKeys, inboxPage, inboxQuery, inboxShown } from "./pages/inbox.js";
import { entryPage, ledgerPage } from "./pages/ledger.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { reportPage, sessionPage, sessionsPage } from "./pages/sessions.js";
import { signInPage, trySignIn } from "./pages/sign-in.js";
import { banner, bar, restoreTheme } from "./parts/bar.js";
import { empty, message, notice } from "./parts/basics.js";
import { closeDialog } from "./parts/feedback.js";

const SECTIONS = new Map([
  ["inbox", { title: "Inbox", list: inboxPage, one: inboxPage }],
  ["sessions", { title: "Sessions", list: sessionsPage, one: sessionPage }],
  ["reports", { title: "Report", one: reportPage, under: "sessions" }],
  ["runs", { title: "Runs", list: runsPage, one: runPage }],
  ["bundles", { title: "Bundles", list: bundlesPage, one: bundlePage }],
  ["contracts", { title: "Contract", one: contractPage }],
  ["ledger", { title: "Ledger", list: ledgerPage, one: entryPage }],
  ["controls", { title: "Controls", list: controlsPage }],
  ["grants", { title: "Controls", list: controlsPage, under: "controls" }],
  ["overview", { title: "Overview", list: overviewPage }],
]);
// A caller's death and a grant's end write no event, so the page is also read by the clock.
const REREAD_MS = 10_000;
const PAUSE_MS = 150;

const main = document.getElementById("page");
let waiting = 0;
let shown = { key: null, hash: null };
let turn = 0;
let drawing = false;
let stale = false;

async function draw() {
  const mine = ++turn;
  const place = here();
  const hash = location.hash;
  let content, failure;
  try {
    if (!api.session) await api.resumeSession();
    if (api.session) content = await read(place);
  } catch (error) {
    if (!(error instanceof api.ApiError)) throw error;
    failure = error;
  }
  if (mine !== turn) return;
  main.ariaBusy = "false";

  // A browser allows few connections to one server, so tabs in the background give theirs up.
  if (api.session && !document.hidden) listen(changed);
  else stopListening();

  const signedOut = !api.session && (!failure || failure.status === 401);
  const title = signedOut ? "Sign in" : (SECTIONS.get(place.section)?.title ?? "Not found");
  document.title = `${api.session && waiting ? `(${waiting}) ` : ""}${title} · pev`;
  drawBar();

  // A new key starts the page afresh, at its top. The inbox stays as its requests are opened.
  const inInbox = place.section === "inbox";
  const key = href(place.section, inInbox ? null : place.id, { cursor: place.query.cursor });
  if (signedOut) {
    closeDialog();
    show("sign-in", signInPage());
  } else if (!failure) {
    show(key, content);
    inboxShown();
  } else if (shown.hash === hash && ![400, 404].includes(failure.status)) warnStale(failure);
  else show("failure", failurePage(failure, place));
}

function drawBar() {
  const { section } = here();
  const current = SECTIONS.get(section)?.under ?? section;
  patch(document.getElementById("bar"), api.session && bar(current, waiting));
  patch(document.getElementById("banner"), api.session && banner());
}

async function read(place) {
  const section = SECTIONS.get(place.section);
  const page = place.id ? section?.one : section?.list;
  const requests = api.get(api.INBOX, page === inboxPage ? inboxQuery(place) : { limit: 1 });
  const [content, inbox] = await Promise.all([page?.(place, requests), requests]);
  waiting = inbox.toDecide + inbox.toResolve;
  if (!page) throw new api.ApiError(404, "The console has no page at this address.");
  return content;
}

function show(key, content) {
  const focused = document.activeElement?.id;
  patch(main, h("div.page", { key }, content));
  if (key !== shown.key) {
    scrollTo(0, 0);
    (main.querySelector("[autofocus]") ?? (shown.key && main))?.focus({ preventScroll: true });
  } else if (focused && document.activeElement === document.body) {
    document.getElementById(focused)?.focus();
  }
  shown = { key, hash: ["failure", "sign-in"].includes(key) ? null : location.hash };
}

/** The page stays, since it may hold a reason that is half typed. */
function warnStale(failure) {
  if (main.querySelector(".stale")) return;
  main.prepend(
    h(
      "div.stale",
      { role: "alert" },
      notice("warn", `This page may be out of date. ${failure.message}`),
    ),
  );
}

function failurePage({ status, message: cause }, { section }) {
  const title = { 400: "This address is not valid", 404: "Not found" }[status];
  const back = href(SECTIONS.get(section)?.list ? section : "inbox");
  return [
    h("h1", title ?? "This page could not be loaded"),
    h(
      "div.card",
      empty(
        message(cause),
        title ? h("a", { href: back }, "Back to the list") : "The console keeps trying.",
      ),
    ),
  ];
}

/** Draw soon. However busy the store, one read is in flight, and the server gets equal rest. */
async function changed() {
  stale = true;
  if (drawing) return;
  drawing = true;
  try {
    while (stale) {
      stale = false;
      const started = performance.now();
      await draw();
      await new Promise((wake) => setTimeout(wake, PAUSE_MS + performance.now() - started));
    }
  } finally {
    drawing = false;
  }
}

async function arrive() {
  main.ariaBusy = "true";
  closeDialog();
  const token = takeToken();
  if (token !== null) await trySignIn(token);
  await draw();
}

restoreTheme();
addEventListener("hashchange", arrive);
addEventListener("redraw", draw);
addEventListener("connection", drawBar);
addEventListener("keydown", inboxKeys);
document.addEventListener("visibilitychange", changed);
setInterval(() => shown.key !== "sign-in" && changed(), REREAD_MS);
setInterval(tick, 1000);
arrive();
