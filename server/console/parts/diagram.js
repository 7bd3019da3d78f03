// The run machine, with the path that one run took through it.

import { svg } from "../lib/dom.js";
import { words } from "./basics.js";

// Each state's place: along the run's progress, and across it.
const PLACES = {
  planned: [0, 1],
  awaiting_approval: [1, 1],
  executing: [2, 1],
  verifying: [3, 1],
  verified: [4, 0],
  failed: [4, 1],
  escalated: [4, 2],
  rolled_back: [5, 1],
  rejected: [0.15, 0],
  cancelled: [1.6, 2],
};
// Edges that would cross a state go by these points instead, as those of a cubic curve.
const DETOURS = {
  "planned executing": [
    [0.75, 0.15],
    [1.4, 0.15],
  ],
  "cancelled rolled_back": [
    [3.6, 2.8],
    [5.1, 3],
  ],
  "verified escalated": [
    [4.56, 0.6],
    [4.56, 1.4],
  ],
  "escalated verified": [
    [4.66, 1.5],
    [4.66, 0.5],
  ],
};
const WIDE = {
  box: [132, 32],
  size: [1090, 244],
  at: ([along, across]) => [70 + along * 190, 22 + across * 82],
};
const TALL = {
  box: [104, 30],
  size: [372, 420],
  at: ([along, across]) => [56 + across * 114, 20 + along * 76],
};

export function diagram(transitions, path, tone) {
  const edges = new Set(
    transitions.filter((t) => t.source !== t.target).map((t) => `${t.source} ${t.target}`),
  );
  const taken = new Set(path.slice(1).map((state, index) => `${path[index]} ${state}`));
  const label = `The run's path: ${path.map(words).join(", ")}`;
  const draw = (name, layout) =>
    svg(
      `svg.diagram.${name}`,
      { viewBox: `0 0 ${layout.size.join(" ")}`, role: "img", "aria-label": label },
      [...edges]
        .sort((a, b) => taken.has(a) - taken.has(b))
        .map((edge) => arrow(layout, edge, edges, taken.has(edge))),
      Object.keys(PLACES).map((state) => box(layout, state, path, tone)),
    );
  return [draw("wide", WIDE), draw("tall", TALL)];
}

function box({ box: [width, height], at }, state, path, tone) {
  const [x, y] = at(PLACES[state]);
  const kind =
    state === path.at(-1) ? `.visited.current.${tone}` : path.includes(state) ? ".visited" : "";
  return svg(
    `g.state${kind}`,
    { "data-state": state },
    svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 8 }),
    svg("text", { x, y }, words(state)),
  );
}

function arrow(layout, edge, edges, taken) {
  const [source, target] = edge.split(" ");
  const [from, to] = [source, target].map((state) => layout.at(PLACES[state]));
  const controls =
    DETOURS[edge]?.map(layout.at) ?? bend(from, to, edges.has(`${target} ${source}`) ? 12 : 0);
  const start = rim(layout, from, controls[0]);
  const end = rim(layout, to, controls[1]);
  const [near, far] = DETOURS[edge] ? controls : [start, end];
  const [towardX, towardY] = DETOURS[edge] ? far : start;
  const degrees = (Math.atan2(end[1] - towardY, end[0] - towardX) * 180) / Math.PI;
  return svg(
    taken ? "g.edge.taken" : "g.edge",
    { "data-edge": edge },
    svg("path", { d: `M${start} C${near} ${far} ${end}` }),
    svg("polygon", { points: "1,0 -7,-4 -7,4", transform: `translate(${end}) rotate(${degrees})` }),
  );
}

/** A point beside the middle of a line, which keeps the two directions of an edge apart. */
function bend([x1, y1], [x2, y2], distance) {
  const scale = distance / 2 / Math.hypot(x2 - x1, y2 - y1);
  const point = [(x1 + x2) / 2 + (y2 - y1) * scale, (y1 + y2) / 2 - (x2 - x1) * scale];
  return [point, point];
}

/** Where the line from a box's centre to a point leaves the box. */
function rim({ box: [width, height] }, [x, y], [towardX, towardY]) {
  const [dx, dy] = [towardX - x, towardY - y];
  const scale = Math.min((width / 2 + 3) / Math.abs(dx), (height / 2 + 3) / Math.abs(dy));
  return [x + dx * scale, y + dy * scale];
}
