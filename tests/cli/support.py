import json
import subprocess
import sys

PEV = [sys.executable, "-m", "pev"]

HOSTILE = "[bold red]x[/] :smile: \x1b[2J\x1b]0;t\x07\r\x9b\u202e\u200b\u3164\U000e0041"
HOSTILE_SHOWN = r"[bold red]x[/] :smile: \x1b[2J\x1b]0;t\x07\r\x9b\u202e\u200b\u3164\U000e0041"


def parsed(result):
    return json.loads(result.stdout)


def is_plain(text):
    return text.isascii() and text.replace("\n", "").isprintable()


def process(*args, **options):
    return subprocess.run([*PEV, *args], capture_output=True, text=True, **options)
