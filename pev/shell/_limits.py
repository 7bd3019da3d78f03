"""The limits of the shell classifier."""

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
