"""Tools that change files, and a way to see everything in a folder."""

import os
import stat
import subprocess
from pathlib import Path

from tests.support import last_run


def tree(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink():
                found[str(path)] = os.readlink(path)
            else:
                mode = stat.S_IMODE(path.stat().st_mode)
                found[str(path)] = (mode, path.read_bytes() if path.is_file() else None)
    return found


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())


async def change(harness, paths, action, **options):
    """Run `action()` as a governed call that writes `paths`, and return its run."""
    await harness.execute(
        "change", {"paths": paths}, lambda paths: action(), writes="paths", **options
    )
    return await last_run(harness)


async def write(harness, path, text, **options):
    return await change(harness, [path], lambda: put(path, text), **options)


def git(*args):
    """Run git in the folder `w`, without the user's own settings."""
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", "-C", "w", "-c", "user.name=T", "-c", "user.email=t@example.org", *args]
    done = subprocess.run(argv, env=os.environ | settings, capture_output=True, check=True)
    return done.stdout.decode()
