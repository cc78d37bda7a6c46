"""Auditing what agents are told: the paths and commands that their instructions name, and that do not exist."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

import click

import handbook
from lab.agents import role_notes
from lab.errors import OverseerError
from lab.system.files import MIB, read_text
from lab.text import count, one_line
from overseer.doctor.finding import Finding, failure
from overseer.doctor.mentions import Mention, mentions
from overseer.doctor.repository import NOT_IN_USE, Repository
from overseer.starting.targets import Target

_PAGES = ("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md")
_OVERSEERS_GUIDES = (f"{handbook.SCHEME}overseer/", f"{handbook.SCHEME}roles/")
# Yarn and Bun also run a dependency's program by name, but no such name has a colon.
_RUNS_SCRIPT = re.compile(r"(?:p?npm run (\w[\w:-]*)|npm (test)|(?:pnpm|yarn|bun)(?: run)? (\w+:[\w:-]+))(?: |$)")
_MOST_PER_FILE = 10
_REMEDY = "Correct or remove it: agents are told this in every conversation."


def examine(targets: Mapping[str, Target]) -> Iterator[Finding]:
    reported: set[str] = set()
    for name, target in targets.items():
        repository = Repository(target.root)
        findings: list[Finding] = []
        pages = _pages(repository, target)
        for page in pages:
            try:
                findings += _audit(name, repository, page)
            except (OverseerError, OSError) as error:
                findings.append(failure("instructions", name, error, "warning"))
        if pages and not findings:
            yield Finding("instructions", name, "ok", f"{count(len(pages), 'file')}, with nothing found out of date")
        yield from (each for each in findings if each.message not in reported)
        reported |= {each.message for each in findings if each.message.startswith("/")}  # The user's guides are shared.


def _pages(repository: Repository, target: Target) -> list[Path]:
    """List the files that instruct the project's agents.

    Each once, although CLAUDE.md is often a link to AGENTS.md. Overseer's own guides are tested with its code.
    """
    root, packaged = repository.root, Path(handbook.__file__).parent
    names = sorted({*_PAGES, ".claude/CLAUDE.md", *repository.tracked})
    pages = [root / name for name in names if os.path.basename(name) in _PAGES and not NOT_IN_USE.search(name)]
    pages += sorted((root / role_notes.FOLDER).glob("*.md"))
    pages += [path for path in (*handbook.guides(root).values(), target.guide.path) if packaged not in path.parents]
    unique: dict[Path, Path] = {}
    for page in pages:
        if page.is_file():
            unique.setdefault(page.resolve(), page)
    return list(unique.values())


def _audit(name: str, repository: Repository, page: Path) -> Iterator[Finding]:
    own = page.is_relative_to(repository.root)
    shown = page.relative_to(repository.root) if own else page
    faults: dict[str, int] = {}
    for mention in mentions(read_text(page, MIB)):
        # A guide of the user's serves many projects, so its paths need not be in this one.
        applies = own or mention.kind == "guide" or mention.words[0] == "overseer"
        if applies and (fault := _fault(repository, shown, mention)):
            faults.setdefault(fault, mention.line)
    for fault, line in list(faults.items())[:_MOST_PER_FILE]:
        yield Finding("instructions", name, "warning", one_line(f"{shown}:{line} names {fault}.", 400), _REMEDY)
    if len(faults) > _MOST_PER_FILE:
        more = f"{shown} names {len(faults) - _MOST_PER_FILE} more that do not exist."
        yield Finding("instructions", name, "warning", more, "Correct those above, and run `overseer doctor` again.")


def _fault(repository: Repository, page: Path, mention: Mention) -> str | None:
    first, *args = mention.words
    if mention.kind == "guide":
        return f"the guide {first}, which does not exist" if _is_lost_guide(repository, first) else None
    if mention.kind == "command":
        return _unknown_to_overseer(args) if first == "overseer" else _unknown_task(repository, first, args)
    return f"`{first}`, which does not exist" if _is_lost_path(repository, page, mention) else None


def _is_lost_path(repository: Repository, page: Path, mention: Mention) -> bool:
    """Most names that are not found are patterns, branches or files made at run time, so a warning needs evidence."""
    name, kind = mention.words[0], mention.kind
    if repository.has(name, page):
        return False
    if kind == "link":
        lost = True
    elif kind == "doubtful_path" or repository.has_ending(name):
        still_found = "/" not in name and repository.has_ending(name)
        lost = not still_found and repository.had_exactly(name, page)
        lost = lost and repository.had_when_written(name, page, mention.line) is True
    elif repository.had(name, page):
        # Who names a folder or an example after it has gone often knows that, or expects it to be made again.
        plain_file = kind == "path" and bool(Path(name).suffix)
        lost = plain_file or repository.had_when_written(name, page, mention.line) is not False
    else:
        lost = kind == "path" and repository.had_before_shallow_cut(name, page)
    return lost and not repository.ignores(name, page)


def _is_lost_guide(repository: Repository, name: str) -> bool:
    """The ACE toolkit resolves `wfi://` names too, from its own packages."""
    file = f"workflow-instructions/{name.removeprefix(handbook.SCHEME)}.wf.md"
    if handbook.resolve(name, repository.root) or repository.has_ending(file):
        return False
    return name.startswith(_OVERSEERS_GUIDES) or repository.had(f".ace-handbook/{file}", Path())


def _unknown_task(repository: Repository, program: str, args: Sequence[str]) -> str | None:
    """Check a target of make, a recipe of just, or a script of package.json."""
    task = " ".join([program, *args[:2]])
    if found := re.match(r"(make|just) (\w[\w.:-]*)(?: |$)", task):
        known = repository.make_targets if program == "make" else repository.just_recipes
        if known and found[2] not in known:
            return f"`{found[0].strip()}`, but no {'Makefile' if program == 'make' else 'justfile'} has that target"
    found = _RUNS_SCRIPT.match(task)
    if found and repository.scripts and (found[1] or found[2] or found[3]) not in repository.scripts:
        return f"`{found[0].strip()}`, but no package.json has that script"
    return None


def _unknown_to_overseer(args: Sequence[str]) -> str | None:
    cli = import_module("overseer.cli").cli  # By name, as it loads `doctor`: here it is the data that is checked.
    command: click.Command | None = cli
    context, said, rest = click.Context(cli), ["overseer"], list(args)
    while rest and isinstance(command, click.Group) and re.fullmatch(r"[a-z][a-z-]*", rest[0]):
        said.append(rest.pop(0))
        command = command.get_command(context, said[-1])
    if not command:
        return f"`{' '.join(said)}`, which is not a command"
    if rest and isinstance(command, click.Group) and not rest[0].startswith("-"):  # A placeholder for a command.
        return None
    known = {name for each in command.get_params(context) for name in (*each.opts, *each.secondary_opts)}
    options = (word.strip("[]").partition("=")[0] for word in rest[: rest.index("--") if "--" in rest else None])
    unknown = next((word for word in options if re.fullmatch("--[a-z-]+", word) and word not in known), None)
    return unknown and f"`{' '.join(said)} {unknown}`, which has no such option"
