// Talks to the server. Paths are relative, so that the console works under any prefix.

import { noteServerTime } from "./time.js";

export const RUNS = "admin/harness/pev/runs";
export const BUNDLES = "admin/harness/evidence";
export const CONTRACTS = "admin/harness/contracts";
export const LEDGER = "admin/governance/ledger";
export const GRANTS = "admin/governance/grants";
const SESSION = "auth/session";

/** Who is signed in, or null. */
export let session = null;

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
export const post = (path, body = {}) => send("POST", path, body);

export async function signIn(accountToken) {
  session = await post(SESSION, { accountToken });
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
  session = null;
}

/** Save a reply as a file, byte for byte. */
export async function download(path, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await send("GET", path, undefined, "blob"));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

async function send(method, path, body, form = "json") {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": session?.csrfToken ?? "" };
  let response;
  try {
    response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  } catch {
    throw new ApiError(0, "The server does not answer. Check that it is running.");
  }
  noteServerTime(response.headers.get("Date"));
  const reply = await response[response.ok ? form : "json"]().catch(() => null);
  if (response.ok && reply) return reply;
  if (response.status === 401) session = null;
  // Another tab has signed in anew, so this one's name and CSRF token are out of date.
  if (response.status === 403 && session && method !== "GET") await resumeSession();
  const fallback = `The reply (HTTP ${response.status}) is not pev's. Check any proxy in between.`;
  throw new ApiError(response.status, reply?.error ?? fallback);
}
