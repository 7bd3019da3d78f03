"""The limits on what is recorded. Other parts keep their own in a `_limits.py`."""

KIB = 1024
MIB = 1024 * KIB

VALUE_BYTES = 32 * KIB
"""An argument or result larger than this is recorded as a preview, a size and a digest."""

PREVIEW_CHARS = 2000
"""The length of such a preview, and of an error text or a check's details."""

SUMMARY_CHARS = 500
"""The length of a goal, a summary, or an id that the host supplies."""

INTENT_CHARS = 100_000
"""The intent that rules see. Only the end of a longer one is used."""

RECORDED_INTENT_CHARS = 4000
"""A longer intent is recorded as its start and its end."""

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

INPUT_PARTS = 30_000
"""The items, checks, rules and other such objects in a settings file or a posted record."""

RECORD_BYTES = 8 * MIB
"""A bundle with everything that has been appended to it."""

PAGE_DEFAULT = 100
PAGE_MAX = 500
"""Records in one page of a list."""

RETRY_SECONDS = 86_400
"""How long after a run was reconciled the same call under a new id counts as its retry."""
GRANT_SECONDS = 30 * 86400
"""The longest life of a grant."""

GRANT_USES = 10_000
"""The highest `max_uses` of a grant."""

AMOUNT_DIGITS = 30
"""Digits on each side of the point in an amount. With more, a call is over its budget."""

BUDGETS = 100
"""Entries of the setting `budgets`."""

DURATION_DAYS = 36_500
"""The longest age that `--older-than` takes."""

OVERVIEW_HOURS = 366 * 24
"""How far back the overview looks."""

RECEIPT_BYTES = 256 * MIB
"""A receipt that is to be verified."""

NOTE_BYTES = MIB
"""A saved checkpoint, or a file of keys."""

NOTE_SIGNATURES = 100
"""Signatures on one checkpoint, those of witnesses included."""

LISTED_PROBLEMS = 100
"""The records that `pev audit check` names. It says if there are more."""

SECRET_PROBES = 16
"""Comparisons per character when searching for secrets. Past them, the rest is masked."""

SEARCHED_ENTRIES = 5_000
"""The files that rules look through, nearest first, for what a recursive search would read."""

RULE_ENTRIES = 20_000
"""The files that a rule examines for one pattern or folder. With more, the match is in doubt."""

IGNORED_FILE_BYTES = MIB
"""A larger file that a workspace ignores is not captured."""

DIFFED_BYTES = MIB
"""A larger file gets no diff."""

DIFFED_LINES = 3000
"""A longer stretch of changed lines is shown as replaced whole."""

DIFF_CHARS = 64 * KIB
"""All the diffs of one run together."""

LISTED_FILES = 200
"""The paths that a run's record lists as changed or undone. Its snapshot has them all."""
REPORT_ENTRIES = 200
"""Entries in each list of a report, except its changes. The rest are counted."""
REPORT_PATHS = 2000
"""The paths whose net change a report works out. It counts the changes to any others."""
REPORT_DIFF_CHARS = 256 * 1024
"""All the diffs of one report together."""
REPORT_MARKDOWN_CHARS = 65_000
"""A report's Markdown, so that GitHub takes it as the text of a pull request."""
