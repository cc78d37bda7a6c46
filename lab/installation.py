"""How to run this very installation of Overseer again."""

import hashlib
import shlex
import sys
from pathlib import Path

from lab.files import write_whole


def python_module(module: str, *args: str) -> list[str]:
    """A command that runs one of our modules, whatever the current folder and PYTHONPATH hold."""
    return [sys.executable, "-E", "-P", "-m", module, *args]


def shim_dir() -> Path:
    """A folder for an agent's PATH that holds this `overseer` and nothing else, not our `python`."""
    import platformdirs

    script = f'#!/bin/sh\nexec {shlex.join(python_module("overseer"))} "$@"\n'
    name = hashlib.sha256(script.encode(errors="surrogateescape")).hexdigest()[:12]
    folder = platformdirs.user_state_path("overseer") / "bin" / name
    if not (folder / "overseer").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / "overseer", script, mode=0o755)
    return folder
