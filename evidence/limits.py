"""Every limit of size, nesting, count and rate."""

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

INPUT_PARTS = 30_000
"""The items, checks, rules and other such objects in a settings file or a posted record."""

RECORD_BYTES = 8 * MIB
"""A bundle with everything that has been appended to it."""

PAGE_DEFAULT = 100
PAGE_MAX = 500
"""Records in one page of a list."""

GRANT_SECONDS = 30 * 86400
"""The longest life of a grant."""

DURATION_DAYS = 36_500
"""The longest age that `--older-than` takes."""

OVERVIEW_HOURS = 366 * 24
"""How far back the overview looks."""

SESSION_SECONDS = 12 * 3600
"""The life of a browser's session."""

SIGN_IN_FAILURES = 10
SIGN_IN_SECONDS = 60
"""After so many wrong tokens from one address in this time, further wrong ones get 429."""

SIGN_IN_ADDRESSES = 10_000
"""The addresses whose wrong tokens are counted. The one that was seen longest ago is forgotten."""

RECEIPT_BYTES = 256 * MIB
"""A receipt that is to be verified."""

NOTE_BYTES = MIB
"""A saved checkpoint, or a file of keys."""

NOTE_SIGNATURES = 100
"""Signatures on one checkpoint, those of witnesses included."""

LISTED_PROBLEMS = 100
"""The records that `pev audit check` names. It says if there are more."""

SECRET_PROBES = 16
"""Comparisons a character, in a call with many secrets. Past them, the remaining text is masked."""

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

COMMAND_CHARS = 100_000
"""A shell command line. Past this or any other `COMMAND` limit, a line is unparsed."""

COMMAND_PARSED_CHARS = 4 * COMMAND_CHARS
"""The text read for one line, counting again what `eval`, `sh -c` and other wrappers run."""

COMMAND_NESTING = 60
"""Levels of compound commands, substitutions and wrappers."""

COMMAND_SEGMENTS = 1000
"""Simple commands in one line."""

COMMAND_PIPES = 1000
COMMAND_PARENTHESES = 3000
"""Pipe signs and opening parentheses. The parser's recovery from an error is quadratic in each."""

COMMAND_DELIMITER_CHARS = 900
"""All here-document delimiters together. The parser keeps them in a buffer of 1024 bytes."""

COMMAND_CPU_SECONDS = 1
"""The parser's processor time for one line. Only long runs of syntax errors come near it."""

MCP_MESSAGE_BYTES = 32 * MIB
"""One message through the MCP proxy, unless `--max-message-bytes` says otherwise."""

MCP_NESTING = 500
"""Levels of nesting in an MCP client's message."""

HOOK_EVENT_BYTES = 64 * MIB
"""One event from Claude Code. A larger one blocks its call."""

HOOK_FILE_BYTES = 16 * MIB
"""A settings file of Claude Code, or a file for which the hook works out an edit's result."""

HOOK_GUARD_PATHS = 20_000
"""The paths that the hook's guard looks at for one call. A call that names more is denied."""
