"""The built-in agent that needs no model. Its rules are in `overseer.clerk`."""

from collections.abc import Mapping
from pathlib import Path

from lab.harnesses import Command, Launch
from lab.system.installation import python_module

program, *_ARGS = python_module("overseer.clerk")
resumes = False
TESTED = None


def command(launch: Launch) -> Command:
    return Command([*_ARGS, *launch.profile.args])


def dialog(screen: str) -> None:
    return None


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool:
    return False
