// Text that was typed and not sent. It lasts as long as the tab's sign-in.

const drafts = new Map();

/** Fill a text field with its draft, and keep what is typed into it. */
export function keepDraft(key, control) {
  control.value = drafts.get(key) ?? "";
  control.oninput = ({ target }) => drafts.set(key, target.value);
}

export const dropDraft = (key) => drafts.delete(key);
export const dropDrafts = () => drafts.clear();
