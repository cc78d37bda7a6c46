"""Showing a diff: in colour and through git's pager on a terminal, and as it is anywhere else."""

import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from lab.system import git

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "!": "yellow"}


def page(lines: Iterable[str], folder: Path) -> None:
    """Show lines that hold no control character. `folder` is where git is asked for its pager."""
    if not sys.stdout.isatty():
        sys.stdout.writelines(f"{line}\n" for line in lines)
        return
    pager = git.run(folder, "config", "pager.diff").stdout.strip()
    pager = {"false": "cat", "true": ""}.get(pager, pager) or git.git(folder, "var", "GIT_PAGER")
    env = {"LESS": "FRX", "LV": "-c", **os.environ}
    with suppress(BrokenPipeError), subprocess.Popen(pager, shell=True, env=env, stdin=subprocess.PIPE) as process:
        assert process.stdin
        for line in lines:
            coloured = click.style(line, fg=_COLOURS.get(line[:1]), bold=line.startswith("diff ") or None)
            process.stdin.write(f"{line if env.get('NO_COLOR') else coloured}\n".encode())
