// Keeps one event stream open, and says when something may have changed.

const RETRY_MS = 2000;

let source = null;
let retry = null;
let lastId = null;

export function isLive() {
  return source?.readyState === EventSource.OPEN;
}

/** Start listening, unless that is under way. `changed` also hears of a gained or lost stream. */
export function listen(changed) {
  if (source || retry) return;
  source = new EventSource(lastId === null ? "admin/events" : `admin/events?after=${lastId}`);
  source.onopen = changed;
  source.onmessage = (event) => {
    lastId = event.lastEventId;
    changed();
  };
  source.onerror = () => {
    // The browser reconnects after a dropped stream, but gives up after an error status.
    if (source.readyState === EventSource.CLOSED) {
      stopListening();
      retry = setTimeout(() => {
        retry = null;
        changed();
      }, RETRY_MS);
    }
    changed();
  };
}

export function stopListening() {
  source?.close();
  clearTimeout(retry);
  source = retry = null;
}
