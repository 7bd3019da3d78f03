"""A damaged line is not read-only by accident. `bash -n` checks its syntax, and runs nothing."""

import subprocess

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pev.shell import classify
from tests.shell.test_programs import READ_ONLY
from tests.support import require_program

DAMAGE = ["", *"'\"`\\(){}<>|&;#$! \n", "$(", "${", "<<E", " - ", ";;", "&&", " then ", " done "]


@st.composite
def damaged_lines(draw):
    line = draw(st.sampled_from(READ_ONLY.strip().splitlines()))
    at = draw(st.integers(0, len(line)))
    return line[:at] + draw(st.sampled_from(DAMAGE)) + line[at + draw(st.integers(0, 1)) :]


@settings(max_examples=300)
@given(damaged_lines())
@example("ls;; pwd")
@example("ls | ! wc")
@example("for a in\nb; do ls; done")
@example("case a in a\n) ls ;; esac")
@example("\\time (ls)")
@example("case a in; a) ls ;; esac")
def test_what_bash_cannot_parse_is_never_read_only(line):
    if classify(line).read_only:
        check = [require_program("bash"), "-n"]
        done = subprocess.run(check, input=line, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
