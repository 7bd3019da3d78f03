"""Finds the programs that pev itself runs on a workspace."""

import os
import shutil

from pev.evidence.files.manifests import is_within


def find_program(name: str, workspace: str) -> str | None:
    """Never one in the workspace, such as in its `.venv/bin`, where a command could put its own."""
    folders = [os.path.realpath(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
    outside = [
        folder for folder in folders if workspace == os.sep or not is_within(folder, workspace)
    ]
    return shutil.which(name, path=os.pathsep.join(outside))
