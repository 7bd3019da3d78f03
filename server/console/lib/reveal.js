// Turns text into nodes in which no character can hide, or move its neighbours.

const UNSEEN = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc])/u;
const NAMES = { "\0": "NUL", "\b": "BS", "\t": "TAB", "\n": "LF", "\r": "CR", "\x1b": "ESC" };
const LAYOUT = { "\n": "newline", "\t": "tab" };
// An element for each of a million marks would freeze the page, so later ones are plain text.
const MARK_ELEMENTS = 5000;

/** With `lines`, newlines and tabs keep their effect. */
export function reveal(text, { lines = false } = {}) {
  const nodes = [];
  let plain = "";
  text.split(UNSEEN).forEach((piece, index) => {
    const layout = index % 2 && lines && LAYOUT[piece];
    if (index % 2 === 0) plain += piece;
    else if (nodes.length >= MARK_ELEMENTS) plain += layout ? piece : label(piece);
    else {
      if (plain) nodes.push(document.createTextNode(plain));
      plain = "";
      const mark = document.createElement("span");
      mark.className = layout || "unseen";
      mark.textContent = layout ? piece : label(piece);
      nodes.push(mark);
    }
  });
  if (plain) nodes.push(document.createTextNode(plain));
  return nodes;
}

/** Whether `reveal` would mark anything but newlines and tabs. */
export function hasUnseen(text) {
  return UNSEEN.test(text.replace(/[\n\t]/g, ""));
}

/** The same JSON, with an escape for each character that `hasUnseen` finds. */
export function escapeUnseen(json) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(new RegExp(UNSEEN, "gu"), (found) =>
    found in LAYOUT ? found : found.split("").map(escape).join(""),
  );
}

function label(character) {
  const code = character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return `⟨${NAMES[character] ?? `U+${code}`}⟩`;
}
