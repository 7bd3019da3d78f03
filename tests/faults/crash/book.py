"""What really happened, kept outside the store."""

import json
import time
from pathlib import Path
from types import SimpleNamespace


class Book:
    """An append-only file. Each line is one `write`, so it is whole or absent after any kill."""

    def __init__(self, path):
        self.path = Path(path).absolute()
        self.path.touch()

    def note(self, what, **fields):
        line = json.dumps({"what": what, "at": time.time(), **fields}) + "\n"
        with self.path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def lines(self, what, **equal):
        *whole, _ = self.path.read_text().split("\n")
        start = f'{{"what": "{what}"'
        found = (json.loads(line) for line in whole if line.startswith(start))
        return [SimpleNamespace(**line) for line in found if equal.items() <= line.items()]
