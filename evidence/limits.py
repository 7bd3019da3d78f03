"""Every limit of size, nesting and count."""

KIB = 1024
MIB = 1024 * KIB

VALUE_BYTES = 32 * KIB
"""An argument or result larger than this is recorded as a preview, a size and a digest."""

PREVIEW_CHARS = 2000
"""The length of such a preview, and of an error text or a check's details."""

SUMMARY_CHARS = 500
"""The length of a goal, a summary, or an id that the host supplies."""

APPROVAL_BYTES = 4 * MIB
"""A request for approval stores its arguments whole. Past this size it is refused."""

ARGUMENT_COUNT = 1000
"""Arguments in one call."""

NESTING = 100
"""Levels of nesting in an argument, a settings file or a posted record."""

REASON_CHARS = 10_000
"""An operator's reason. It is never shortened, so a longer one is refused."""

NAME_CHARS = 200
"""A record's id, a tag, or the name of a tool, token or decider."""

INPUT_BYTES = MIB
"""A settings file, or the body of one request."""

RECORD_BYTES = 8 * MIB
"""A bundle with everything that has been appended to it."""

PAGE_DEFAULT = 100
PAGE_MAX = 500
"""Records in one page of a list."""

GRANT_SECONDS = 30 * 86400
"""The longest life of a grant."""

DIFFED_BYTES = MIB
"""A larger file gets no diff."""

DIFFED_LINES = 3000
"""A longer stretch of changed lines is shown as replaced whole."""

DIFF_CHARS = 64 * KIB
"""All the diffs of one run together."""

LISTED_FILES = 200
"""The paths that a run's record lists as changed or undone. Its snapshot has them all."""
