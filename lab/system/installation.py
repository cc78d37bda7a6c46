"""How to run this very installation of Overseer again."""

import hashlib
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from lab.system.commands import run_command
from lab.system.files import names_in, write_whole


def python_module(module: str, *args: str) -> list[str]:
    """Return a command that runs one of our modules, whatever the current folder and PYTHONPATH hold."""
    return [sys.executable, "-E", "-P", "-m", module, *args]


def shim_dir() -> Path:
    """Make and return a folder for an agent's PATH that holds this `overseer` and nothing else."""
    script = _script()
    shim = _shims() / _name(script) / "overseer"
    # A process can outlive its installation, and must not undo what `mend_shims` has done since.
    if not os.access(shim, os.X_OK) or (_read(shim) != script and _has_overseer(sys.executable)):
        shim.parent.mkdir(parents=True, exist_ok=True)
        write_whole(shim, script, mode=0o755, durable=True)
    return shim.parent


def broken_shims() -> list[Path]:
    """Return the `overseer` scripts that agents may have on their PATH, and that are empty or run nothing."""
    shims = (_shims() / name / "overseer" for name in names_in(_shims()))
    return [shim for shim in shims if not _works(shim)]


def mend_shims() -> list[Path]:
    """Point each broken script at this installation, and return them. One that works is another installation's."""
    broken = broken_shims()
    for shim in broken:
        write_whole(shim, _script(), mode=0o755, durable=True)
    return broken


def was_reinstalled(path: str) -> bool:
    """Whether the installation that launched an agent with this PATH is gone, so that its script was redirected."""
    folders = (Path(folder) for folder in path.split(os.pathsep))
    ours = next((folder for folder in folders if folder.parent == _shims()), None)
    return ours is not None and ours.name != _name(_read(ours / "overseer"))


def _works(shim: Path) -> bool:
    script = _read(shim)
    if not os.access(shim, os.X_OK):
        return False
    if script == _script():
        return True
    try:
        _, python, *_ = shlex.split(os.fsdecode(script), comments=True)
    except ValueError:
        return False
    return _has_overseer(python)


def _has_overseer(python: str) -> bool:
    """The interpreter may outlive the package, as after `pip uninstall`."""
    try:
        return not run_command([python, "-E", "-P", "-c", "import overseer"], timeout=30).returncode
    except (ValueError, OSError):
        return False
    except subprocess.TimeoutExpired:
        return True


def _script() -> bytes:
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join(python_module("overseer"))} "$@"\n')


def _name(script: bytes) -> str:
    return hashlib.sha256(script).hexdigest()[:12]


def _read(shim: Path) -> bytes:
    with suppress(OSError):
        return shim.read_bytes()
    return b""


def _shims() -> Path:
    import platformdirs

    return platformdirs.user_state_path("overseer") / "bin"
