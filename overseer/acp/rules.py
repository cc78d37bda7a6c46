"""Which of an agent's permission requests a profile's level allows. Anything in doubt goes to a person."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lab.harnesses.codex.allow import is_one_of, is_plain_overseer
from lab.harnesses.verifying import GIT_AT_EDIT, GIT_READS

_READING = ("read", "search", "think")
_EDITING = ("edit", "delete", "move")
_READ_ONLY = ("cat", "echo", "grep", "head", "ls", "printf", "pwd", "tail", "true", "wc")
_MAKE_FILES = ("mkdir", "touch")
_LONGEST_COMMAND = 100_000
# A quoted stretch, an operator, or any other character.
_TOKEN = re.compile(
    r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|(?P<dropped> 2>&1| 2>/dev/null)|(?P<operator>&&|\|\||>>|[;|>\n])|.""", re.S
)


@dataclass(frozen=True)
class Request:
    """What an agent asks to do."""

    kind: str
    """One of the protocol's kinds of tool."""
    title: str
    command: str | None = None
    """The shell command, if the agent has stated it exactly."""
    folder: str = "."
    """Where that command would run."""
    paths: Sequence[str] = ()
    details: str = ""
    """For a person: the diff, or the tool's arguments."""
    yes_is_remembered: bool = False
    """The agent offers only "always" for a yes."""


def allows(level: str | None, request: Request, home: Path, verify: list[list[str]]) -> bool:
    """Say whether a permission level covers a request. `home` is the agent's own folder."""
    if level == "full":
        return True
    if request.kind == "execute":
        in_home = _inside(request.folder, home)
        return request.command is not None and _allows_line(level if in_home else None, request, home, verify)
    if request.kind in _EDITING:
        return level == "edit" and bool(request.paths) and all(_inside(path, home) for path in request.paths)
    return level is not None and request.kind in _READING


def _allows_line(level: str | None, request: Request, home: Path, verify: list[list[str]]) -> bool:
    """Every command of a line must be allowed, and every file that it redirects to."""
    line, folder = request.command or "", home / request.folder
    if len(line) > _LONGEST_COMMAND:
        return False
    parts = _split(line)
    for operator, text in parts:
        if level == "edit" and operator not in (">", ">>") and is_one_of(text, verify):
            continue
        literal = re.sub(r"(?<=\w)[~^]+", "", text)  # As in HEAD~1.
        if not is_plain_overseer(f"overseer {literal}"):  # A shell would expand something in it.
            return False
        words = shlex.split(text)
        if operator in (">", ">>"):
            allowed = level == "edit" and len(words) == 1 and _inside(folder / words[0], home)
        else:
            allowed = bool(words) and _allows_command(level, words, folder, home)
        if not allowed:
            return False
    return bool(parts)


def _allows_command(level: str | None, words: list[str], folder: Path, home: Path) -> bool:
    program, *args = words
    if program == "overseer":
        return True
    if level is None:
        return False
    if program == "cd":
        return len(args) == 1 and os.path.realpath(folder / args[0]) == os.path.realpath(folder)
    if program == "git" and args and not any(arg.startswith("--output") for arg in args):
        return not {args[0], " ".join(args[:2])}.isdisjoint(GIT_AT_EDIT if level == "edit" else GIT_READS)
    if program in _MAKE_FILES:
        return level == "edit" and all(_inside(folder / arg, home) for arg in args)
    return program in _READ_ONLY


def _split(line: str) -> list[tuple[str, str]]:
    """Split a shell line into its commands, each with the operator before it."""
    parts: list[tuple[str, list[str]]] = [("", [])]
    for token in _TOKEN.finditer(line.strip()):
        if token["operator"]:
            parts.append((token[0], []))
        elif not token["dropped"]:
            parts[-1][1].append(token[0])
    return [(operator, "".join(text).strip(" ")) for operator, text in parts]


def _inside(path: str | Path, home: Path) -> bool:
    """Whether it is in the agent's folder, links followed, and not among git's or Overseer's own files."""
    if "\0" in str(path):
        return False
    real, top = Path(os.path.realpath(home / path)), os.path.realpath(home)
    if not real.is_relative_to(top):
        return False
    return not any(part.lower() in (".git", ".ace-local") for part in real.relative_to(top).parts)


if __name__ == "__main__":  # For Pi, which has no levels of its own.
    asked = json.load(sys.stdin)
    sys.exit(not allows(asked["level"], Request(**asked["request"]), Path.cwd(), asked["verify"]))
