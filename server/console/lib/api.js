// Talks to the server. Paths are relative, so that the console works under any prefix.

import { dropDrafts } from "./drafts.js";
import { noteServerTime } from "./time.js";

export const RUNS = "admin/harness/pev/runs";
export const INBOX = "admin/harness/pev/inbox";
export const SESSIONS = "admin/harness/pev/sessions";
export const BUNDLES = "admin/harness/evidence";
export const CONTRACTS = "admin/harness/contracts";
export const LEDGER = "admin/governance/ledger";
export const GRANTS = "admin/governance/grants";
export const PAUSES = "admin/governance/pauses";
export const BUDGETS = "admin/governance/budgets";
const SESSION = "auth/session";

const OVERDUE_MS = 3000;
const TIMEOUT_MS = 15_000;
// For an undo, a round of checks or a receipt, which can take minutes.
const LONG_TIMEOUT_MS = 900_000;

/** Who is signed in, or null. */
export let session = null;

/** Why the last session ended, unless the reader ended it. */
export let sessionEnded = null;

let overdue = 0;
let reachable = true;

/** False while a request is overdue, and from one that got no reply until one gets a reply. */
export const isAnswering = () => reachable && overdue === 0;

/** `status` is 0 when there was no answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const isOperator = () => session?.role === "operator";
export const one = (list, id) => `${list}/${encodeURIComponent(id)}`;
export const get = (path, query = {}) => send("GET", `${path}?${new URLSearchParams(query)}`);
/** A `body` that is a string is JSON already. */
export const post = (path, body = {}) => send("POST", path, { body });
export const postAndWait = (path, body = {}) => send("POST", path, { body, long: true });

/** A run's detail. For an open request, with what has changed since it was made. */
export async function readRun(id) {
  const detail = await get(`${one(RUNS, id)}/detail`);
  const waits = detail.run.status === "awaiting_approval";
  return { cautions: [], ...detail, ...(waits && (await get(`${one(RUNS, id)}/cautions`))) };
}

export async function signIn(accountToken) {
  session = await post(SESSION, { accountToken });
  sessionEnded = null;
}

export async function resumeSession() {
  try {
    session = await get(SESSION);
  } catch (error) {
    if (error.status !== 401) throw error;
  }
}

export async function signOut() {
  await send("DELETE", SESSION);
  session = sessionEnded = null;
  dropDrafts();
}

/** Save a reply as a file, byte for byte. */
export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await send("GET", path, { form: "blob", long: true }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

async function send(method, path, options = {}) {
  const sender = session;
  const [response, reply] = await exchange(method, path, options);
  if (response.ok && reply) return reply;
  if (response.status === 401) noteSignedOut(reply);
  if (reply?.code === "wrong_csrf_token" && sender) {
    // Another tab has signed in anew, so this one's name and CSRF token are out of date.
    await resumeSession();
    const renewed = session?.name === sender.name && session.csrfToken !== sender.csrfToken;
    if (renewed) return send(method, path, options);
    if (session && session.name !== sender.name) {
      const change = `Another tab has signed this browser in as ${session.name}`;
      throw new ApiError(403, `${change}, so nothing was done. Try again to act under that name.`);
    }
  }
  const fallback = `The reply (HTTP ${response.status}) is not pev's. Check any proxy in between.`;
  throw new ApiError(response.status, reply?.error ?? fallback);
}

function noteSignedOut(reply) {
  if (reply?.code === "session_ended") sessionEnded = reply.error;
  else if (session?.authMode === "host")
    sessionEnded = "Your sign-in to this site has ended. Renew it, and reload this page.";
  else if (session)
    sessionEnded = "The session has ended: it has expired, or you signed out in another tab.";
  session = null;
}

/** The response and its body, which is null if it is not in the form that was asked for. */
async function exchange(method, path, { body, form = "json", long = false }) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": session?.csrfToken ?? "" };
  const request = new AbortController();
  const { signal } = request;
  let late = false;
  const timers = [
    setTimeout(() => request.abort(), long ? LONG_TIMEOUT_MS : TIMEOUT_MS),
    setTimeout(() => {
      late = !long;
      overdue += late;
      dispatchEvent(new Event("connection"));
    }, OVERDUE_MS),
  ];
  try {
    const json = typeof body === "string" ? body : JSON.stringify(body);
    const response = await fetch(path, { method, headers, signal, body: json });
    noteServerTime(response.headers.get("Date"));
    const reply = await response[response.ok ? form : "json"]().catch(() => null);
    signal.throwIfAborted();
    reachable = true;
    return [response, reply];
  } catch {
    reachable = false;
    const advice =
      method === "GET"
        ? "Check that it is running."
        : "What you asked for may still take effect. Look at the result before you try again.";
    throw new ApiError(0, `The server does not answer. ${advice}`);
  } finally {
    timers.forEach(clearTimeout);
    overdue -= late;
    if (late || !reachable) dispatchEvent(new Event("connection"));
  }
}
