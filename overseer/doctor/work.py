"""Whether each project's setup and verify commands can start, and the topology's keys that have no effect."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lab.errors import OverseerError
from lab.formats.editing import render
from lab.roots import SETTINGS_FILE, is_lab
from lab.settings import Settings
from lab.system import git
from lab.system.environment import caller_environment
from lab.topology import ignored_keys
from lab.work import copying
from overseer.doctor.finding import Finding, failure
from overseer.setup.proposing import inline, propose
from overseer.setup.toolchains import detect
from overseer.starting.targets import Target

_LOCAL_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


def examine(targets: Mapping[str, Target]) -> Iterator[Finding]:
    for name, target in targets.items():
        try:
            if is_lab(target.root):
                for ignored in ignored_keys(target.root):
                    yield failure("settings", name, ignored, "warning")
            if target.scope == "project":
                yield from _commands(name, target.settings)
        except (OverseerError, OSError) as error:
            if not is_lab(target.root):  # A broken topology is reported where it is read.
                yield failure("work", name, error)


def _commands(name: str, settings: Settings) -> Iterator[Finding]:
    config, warnings = settings.config, []
    work = config.work
    if not work.verify:
        proposal = propose(settings)
        remedy = f"Set work.verify in {settings.root / SETTINGS_FILE}"
        remedy += f". Its files suggest `{inline(replace(proposal, base=None))}`." if proposal.verify else "."
        warnings.append(("It has no work.verify, so no test is run on a coworker's commit.", remedy))
    commands = [
        *(("work.setup", command) for command in work.setup),
        *(("work.verify", command) for command in work.verify),
        *(("ship.steps", step.command) for step in config.ship.steps),
    ]
    for index, (key, command) in enumerate(commands):
        why = _cannot_start(settings, command[0], first=index == 0)
        if why:
            warnings.append((f"{key} runs `{command[0]}`, which {why}.", _remedy(settings, command[0])))
    for message, remedy in dict.fromkeys(warnings):
        yield Finding("work", name, "warning", message, remedy)
    if not warnings:
        yield Finding("work", name, "ok", f"verify: {render(work.verify)}")


def _cannot_start(settings: Settings, program: str, first: bool) -> str | None:
    """Why `program` would not start in a new worktree. One inside it may be made by an earlier command."""
    root = settings.root
    if "/" not in program or os.path.isabs(program):
        found = shutil.which(program, path=caller_environment()["PATH"])
        return None if found else "is missing" if "/" in program else "is not on the PATH that it gets"
    name = os.path.normpath(program)
    if name.startswith("../"):
        return None
    copied = any(f"{name}/".startswith(f"{each}/") for each in copying.matches(root, settings.config.work.copy_))
    mode = git.git(root, "ls-files", "--stage", "--", f":(literal){name}").partition(" ")[0]
    if mode == "100644" and first:
        return "is committed without permission to execute"
    if mode or not first or (copied and (root / name).exists()):
        return None
    return "a new worktree does not have"


def _remedy(settings: Settings, program: str) -> str:
    root = settings.root
    local = next((f"{folder}/{program}" for folder in _LOCAL_PROGRAMS if (root / folder / program).is_file()), None)
    if local:
        remedy = f"It is at {local}, which work.setup must make in each worktree: name it by that path"
    elif "/" in program:
        remedy = "Commit it as an executable, or have work.setup make it"
    else:
        return "Install it, or correct the command."
    found = detect(root)
    suggested = render({"setup": found.setup, "verify": found.verify})
    return remedy + (f". The project's files suggest `work: {suggested}`." if found.verify else ".")
