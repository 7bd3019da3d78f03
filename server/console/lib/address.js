// The address holds all of a page's state: #/section/id?filters.

export function here() {
  const [path, search = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [section, id] = path.split("/");
  const query = Object.fromEntries(new URLSearchParams(search));
  return { section: section || "inbox", id: id ? decoded(id) : null, query };
}

export function href(section, id = null, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${section}${id ? `/${encodeURIComponent(id)}` : ""}${search && `?${search}`}`;
}

/** The token of a sign-in link, which leaves the address and the history at once. */
export function takeToken() {
  if (!location.hash.startsWith("#token=")) return null;
  const token = decoded(location.hash.slice("#token=".length));
  history.replaceState(null, "", href("inbox"));
  return token;
}

/** Ask for the page to be read and drawn again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
