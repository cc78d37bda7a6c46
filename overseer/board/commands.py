"""Run Overseer's commands for the board. Each is a separate process, which goes on if the board is closed."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from lab.errors import describe
from lab.remote_roots import host_of
from lab.system.installation import python_module


class Outcome(NamedTuple):
    ok: bool
    text: str


def _command(root: Path, *args: str) -> tuple[list[str], Path | None]:
    """Return the command line and its folder. One for a remote root is carried there from the board's own."""
    if host_of(root):
        return python_module("overseer", "hosts", "run", str(root), *args), None
    return python_module("overseer", *args), root


def run(root: Path, *args: str, given: str = "") -> Outcome:
    """Run `overseer ARGS` in `root`. `given` is piped to its input, so a secret is in no argument and no file."""
    try:
        # Files and not pipes, which would break the command if the board were closed.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            (command, cwd), data = _command(root, *args), given.encode(errors="replace")
            done = subprocess.run(command, cwd=cwd, input=data, stdout=out, stderr=err, start_new_session=True)
            out.seek(0)
            err.seek(0)
            printed, errors = (file.read().decode(errors="replace").strip() for file in (out, err))
    except OSError as error:
        return Outcome(False, describe(error))
    if not done.returncode:
        return Outcome(True, printed)
    cause = re.split(r"^error: ", errors, maxsplit=1, flags=re.MULTILINE)[-1]
    return Outcome(False, f"{printed}\n{cause}".strip() or f"The command ended with status {done.returncode}.")


def attach_here(root: Path, name: str) -> Outcome:
    """Give this terminal to tmux until the Captain detaches."""
    try:
        command, cwd = _command(root, "attach", "--", name)
        done = subprocess.run(command, cwd=cwd, stderr=subprocess.PIPE, text=True, errors="replace")
    except OSError as error:
        return Outcome(False, describe(error))
    return Outcome(not done.returncode, done.stderr.strip().removeprefix("error: "))
