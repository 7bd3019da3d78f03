"""Works out, before a file tool runs, what must be on disk after it."""

import os
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from pev import verifiers
from pev.adapters.claude_code import _memory as memory
from pev.adapters.claude_code._limits import HOOK_FILE_BYTES
from pev.adapters.claude_code._tools import WRITERS
from pev.evidence.files.diffs import redact_content
from pev.evidence.lazy_regex import regex
from pev.evidence.redaction import redact

_MAX_OUTCOMES = 8
_MAX_CHECKS = 8
_PLACEHOLDER = regex(r"\{[^\W\d]\w*+(?:\.\w++)*+\}")
_BOM = "\ufeff"
_LINE_END_SPACE = regex(r"(?<![ \t])[ \t]++(?=\n|\Z)")


def expectations(name: str, args: Mapping[str, Any], project: str) -> dict[str, Any]:
    """The keywords `verify`, `success_criteria` and `content` of a file tool's call."""
    key = WRITERS[name]
    path, target = args[key], f"{{{key}}}"
    if isinstance(path, list):  # a patch, whose result the hook does not work out
        return {"verify": [verifiers.file_changed(_literal(each)) for each in path[:_MAX_CHECKS]]}
    if name == "NotebookEdit":  # only Claude Code knows how it will lay the JSON out
        return {"verify": [verifiers.file_exists(target), verifiers.file_changed(target)]}
    before = _read(path)
    if name == "Write":
        outcomes = _spellings(args["content"])
    else:
        outcomes = _edited(before, args.get("edits") if name == "MultiEdit" else [args])
    texts = _as_saved(outcomes, before or "")
    if name == "Write":
        texts.insert(0, args["content"])
    found: dict[str, Any] = {"success_criteria": f"{target} holds what the call asked for."}
    if texts:
        found["content"] = lambda call: texts[0]
    # A digest in the contract would let a short secret be guessed.
    is_public = bool(texts) and redact_content(path, texts[0], redact) == texts[0]
    is_stamped = bool(texts) and memory.is_stamped(path, texts[0], project)
    if is_public and not is_stamped:
        digests = [sha256(_encoded(text)).hexdigest() for text in dict.fromkeys(texts)]
        return {**found, "verify": [verifiers.file_has_digest(target, digests)]}
    checks = [verifiers.file_exists(target)]
    if before not in texts and (before is not None or name != "Write"):
        checks.append(verifiers.file_changed(target))
    if is_stamped:
        parts = memory.certain_parts(texts, before or "") if is_public else []
        checks += [verifiers.file_contains(target, _literal(part)) for part in parts]
        return {**found, "verify": checks}
    new = "content" if name == "Write" else "new_string"
    if texts and args.get(new) and ("\r" not in (before or "") or "\n" not in args[new]):
        checks.append(verifiers.file_contains(target, f"{{{new}}}"))
    return {**found, "verify": checks}


def _literal(text: str) -> str:
    """`text` for a check, with whatever looks like a placeholder escaped."""
    return _PLACEHOLDER.sub(r"{\g<0>}", text)


def _read(path: str) -> str | None:
    """The file's text, which is empty if there is no file; None if it cannot be told."""
    if not os.path.exists(path):
        return ""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > HOOK_FILE_BYTES:
            return None
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except (OSError, UnicodeDecodeError):
        return None


def _edited(before: str | None, edits: Any) -> list[str]:
    """Each text that the edits may leave. Empty if that cannot be foreseen."""
    if before is None or not isinstance(edits, list):
        return []
    # Claude Code matches across line endings, and may or may not even them out as it saves.
    texts = list(dict.fromkeys([before, _with_lf(before)]))
    for edit in edits:
        texts = list(dict.fromkeys(after for text in texts for after in _apply(text, edit)))
        if len(texts) > _MAX_OUTCOMES:
            return []
    return texts


def _apply(text: str, edit: Any) -> list[str]:
    if not isinstance(edit, Mapping):
        return []
    old, new = edit.get("old_string"), edit.get("new_string")
    if not isinstance(old, str) or not isinstance(new, str):
        return []
    if not old:  # this is how an edit makes a file
        return [] if text.strip() else _spellings(new)
    if old not in text:  # the edit will fail, or match loosely, as with curly quotes
        return []
    count = -1 if edit.get("replace_all") else 1
    texts = [text.replace(old, spelling, count) for spelling in _spellings(new)]
    if not new and f"{old}\n" in text:  # a deletion may take its line's end along
        texts.append(text.replace(f"{old}\n", "", count))
    return texts


def _spellings(new: str) -> list[str]:
    """Claude Code may drop the spaces at the ends of the lines that it writes."""
    return list(dict.fromkeys([new, _LINE_END_SPACE.sub("", new)]))


def _as_saved(texts: list[str], before: str) -> list[str]:
    """With either line ending, and with the file's byte order mark kept or lost."""
    saved = []
    for text in texts:
        plain = _with_lf(text)
        windows = plain.replace("\n", "\r\n")
        saved += [windows, text, plain] if "\r\n" in before else [text, plain, windows]
    if before.startswith(_BOM):
        saved = [mark + text.removeprefix(_BOM) for mark in (_BOM, "") for text in saved]
    return saved


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _encoded(text: str) -> bytes:
    # JavaScript writes U+FFFD for a lone surrogate.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
