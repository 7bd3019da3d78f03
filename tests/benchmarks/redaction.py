"""What redaction misses among made-up tokens, and what it masks in this repository's history."""

import re
import subprocess
from collections import Counter
from random import Random

from pev.evidence.redaction import redact
from tests.records.tokens import FORMS, is_masked


def added_text():
    """Each stretch of lines that a commit added, with its file's path."""
    log = subprocess.check_output(["git", "log", "-p", "-U0", "--format="], text=True)
    for patch in re.split(r"(?m)^diff --git a/", log)[1:]:
        for lines in re.findall(r"(?m)(?:^\+(?!\+\+ ).*\n)+", patch):
            yield patch.split()[0], re.sub(r"(?m)^\+", "", lines)


def main():
    random = Random(1)
    missed = [form for form in FORMS if not all(is_masked(form, redact, random) for _ in range(20))]
    print(f"{len(FORMS) - len(missed)} of {len(FORMS)} forms are masked. Missed:", *missed)
    lines, masked = Counter(), Counter()
    for path, text in added_text():
        part = "tests" if path.startswith("tests/") else "source and docs"
        kept = set(redact(text).splitlines())
        lines[part] += text.count("\n")
        masked[part] += sum(line not in kept for line in text.splitlines())
    for part, count in lines.items():
        print(f"{part}: {masked[part]} of {count:,} lines that were ever added get a mask")


if __name__ == "__main__":
    main()
