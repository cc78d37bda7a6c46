"""Guessing a project's setup and test commands from its files. Nothing is run."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from overseer.setup.toolchains import python
from overseer.setup.toolchains.ecosystems import ECOSYSTEMS, MAKE, Choice, Sign, Tool
from overseer.setup.toolchains.project import Command, Commands, Project, lookup, read_project

__all__ = ["Command", "Commands", "detect"]


def detect(root: Path) -> Commands:
    """The commands of every ecosystem that the project uses. A Makefile's tests are taken if those have none."""
    project = read_project(root)
    found = list(filter(None, [python.commands(project), *(_commands(project, tools) for tools in ECOSYSTEMS)]))
    if not any(commands.verify for commands in found):
        found += filter(None, [_commands(project, MAKE)])
    return Commands(
        tuple(tool for commands in found for tool in commands.tools),
        tuple(command for commands in found for command in commands.setup),
        tuple(command for commands in found for command in commands.verify),
    )


def _commands(project: Project, tools: Sequence[Tool]) -> Commands | None:
    """The commands of the first of `tools` that the project uses."""
    for tool in tools:
        if _shows(project, tool.signs):
            files = _matches(project, tool.signs[0])[: None if tool.each_file else 1]
            setup, verify = (tuple(_chosen(project, steps, files)) for steps in (tool.setup, tool.verify))
            return Commands((tool.name,), setup, verify) if setup or verify else None
    return None


def _chosen(project: Project, steps: Sequence[Choice], files: Sequence[str]) -> Iterator[Command]:
    for choice in steps:
        if line := next((line for line, signs in choice.items() if _shows(project, signs)), None):
            for file in files:
                yield tuple(file if word == "FILE" else word for word in line.split())


def _shows(project: Project, signs: Sequence[Sign]) -> bool:
    return all(len(_matches(project, sign)) in sign.count for sign in signs)


def _matches(project: Project, sign: Sign) -> list[str]:
    """The files that fit a sign, those nearest the top first."""
    files = {"any": project.files, "tracked": project.tracked, "executable": project.executable}[sign.state]
    found = [file for file in files if re.fullmatch(sign.file, file)]
    if sign.text:
        found = [file for file in found if re.search(sign.text, _text(project, file, sign.key), re.MULTILINE)]
    return sorted(found, key=lambda file: (file.count("/"), len(file), file))


def _text(project: Project, file: str, key: Sequence[str]) -> str:
    return str(lookup(project.parsed(file, json.loads), *key) or "") if key else project.text(file)
