// Times and durations, by the server's clock.

import { h } from "./dom.js";

const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];

let skew = 0;

export function noteServerTime(header) {
  const difference = Date.parse(header) - Date.now();
  // The header counts whole seconds, so a small difference says nothing.
  skew = Math.abs(difference) > 2000 ? difference : 0;
}

export const secondsUntil = (iso) => (Date.parse(iso) - Date.now() - skew) / 1000;

/** Such as "3 min 20 s", in at most `parts` units. */
export function duration(seconds, parts = 2) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  let rest = Math.floor(seconds);
  const first = UNITS.findIndex(([, size]) => rest >= size);
  return UNITS.slice(first, first + parts)
    .flatMap(([unit, size]) => {
      const count = Math.floor(rest / size);
      rest %= size;
      return count ? `${count} ${unit}` : [];
    })
    .join(" ");
}

const WORDINGS = {
  ago(iso) {
    const seconds = -secondsUntil(iso);
    if (seconds < -5 || seconds > 7 * 86400) return FULL.format(new Date(iso));
    return seconds < 5 ? "just now" : `${duration(seconds, 1)} ago`;
  },
  left(iso) {
    const seconds = secondsUntil(iso);
    return seconds < 1
      ? "expired"
      : `${duration(seconds, seconds < 600 || seconds > 3600 ? 2 : 1)} left`;
  },
};

const ticking = (wording) => (iso) =>
  iso && h("time", { datetime: iso, title: iso, "data-wording": wording }, WORDINGS[wording](iso));

export const ago = ticking("ago");
export const left = ticking("left");
export const when = (iso) =>
  iso && h("time", { datetime: iso, title: iso }, FULL.format(new Date(iso)));

export function tick() {
  for (const time of document.querySelectorAll("time[data-wording]")) {
    const text = WORDINGS[time.dataset.wording](time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}
