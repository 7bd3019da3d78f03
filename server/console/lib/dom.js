// Builds and updates the page. Strings only ever become text nodes, by way of `reveal`.

import { reveal } from "./reveal.js";

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "onsubmit", "onchange", "oninput", "onkeydown"];
const PROPERTIES = [...HANDLERS, "checked"];
// The reader opens and closes a <details>, and a button is busy until its action ends.
const KEPT_ATTRIBUTES = ["open", "aria-busy"];

/** An element, from "tag.class.class", optional attributes, and children. */
export function h(spec, ...rest) {
  return build((tag) => document.createElement(tag), spec, rest);
}

export function svg(spec, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), spec, rest);
}

function build(create, spec, rest) {
  const [tag, ...classes] = spec.split(".");
  const element = create(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "key" || PROPERTIES.includes(name)) element[name] = value;
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  for (const node of nodes(rest)) element.append(node);
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .flatMap((child) => (child instanceof Node ? child : reveal(String(child))));
}

/**
 * Make `parent` show `children`, keeping the nodes that it can, and so their focus, scroll and
 * typed text. A node with a `key` is only ever reused for the same key.
 */
export function patch(parent, ...children) {
  const fresh = nodes(children);
  const wanted = new Set(fresh.map((node) => node.key));
  const kept = new Map();
  for (const old of [...parent.childNodes]) {
    if (old.key === undefined) continue;
    if (wanted.has(old.key)) kept.set(old.key, old);
    else old.remove();
  }
  let cursor = parent.firstChild;
  const dropCursor = () => {
    const dropped = cursor;
    cursor = cursor.nextSibling;
    dropped.remove();
  };
  for (const node of fresh) {
    let old = kept.get(node.key);
    kept.delete(node.key);
    if (old) while (cursor !== old && cursor.key === undefined) dropCursor();
    else if (node.key === undefined && cursor?.key === undefined) old = cursor;
    if (old?.nodeName !== node.nodeName) {
      parent.insertBefore(node, cursor);
      continue;
    }
    if (old === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(old, cursor);
    update(old, node);
  }
  while (cursor) dropCursor();
}

function update(old, node) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!KEPT_ATTRIBUTES.includes(name) && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of PROPERTIES) old[name] = node[name];
  patch(old, [...node.childNodes]);
}
