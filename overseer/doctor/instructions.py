"""Auditing what agents are told: the paths and commands that their instructions name, and that do not exist."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import click

import handbook
from lab import git, role_notes
from lab.environment import caller_environment
from lab.errors import OverseerError
from lab.files import MIB, read_text
from lab.roots import is_git_top
from lab.text import count, one_line
from overseer.doctor.finding import Finding, failure
from overseer.doctor.mentions import Mention, mentions
from overseer.starting.targets import Target

_NAMES = ("agents.md", "claude.md", "claude.local.md", "gemini.md")
_MOST_PER_FILE = 10
_MANIFESTS = r"pyproject\.toml|package\.json|Gemfile|requirements.*\.txt|setup\.(cfg|py)|\.?mise\.toml|\.tool-versions"
_LOCAL_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin", "bin")
_SHELL_WORDS = (
    "alias break case cd continue declare do done elif else esac eval exec exit export fi for function if local popd "
    "pushd read readonly return set shift source then time trap type ulimit umask unset until wait while "
    "nvm deactivate "
    "sudo brew apt apt-get dnf open"  # These are for setting a machine up, often one of another kind.
)
_REMEDY = "Correct or remove it: agents are told this in every conversation."


def examine(targets: Mapping[str, Target]) -> Iterator[Finding]:
    told: set[str] = set()
    for name, target in targets.items():
        project = _Project(target.root)
        findings: list[Finding] = []
        pages = _pages(project, target)
        for page in pages:
            try:
                findings += _audit(name, project, page)
            except (OverseerError, OSError) as error:
                findings.append(failure("instructions", name, error, "warning"))
        if pages and not findings:
            yield Finding("instructions", name, "ok", f"{count(len(pages), 'file')}, and all that they name exists")
        yield from (each for each in findings if each.message not in told)
        told |= {each.message for each in findings if each.message.startswith("/")}  # Roots share the user's guides.


def _pages(project: "_Project", target: Target) -> list[Path]:
    """List the files that instruct the project's agents.

    Each once, although CLAUDE.md is often a link to AGENTS.md. Overseer's own guides are tested with its code.
    """
    root, packaged = project.root, Path(handbook.__file__).parent
    names = sorted({*os.listdir(root), ".claude/CLAUDE.md", *project.files})
    pages = [root / name for name in names if os.path.basename(name).lower() in _NAMES]
    pages += sorted((root / role_notes.FOLDER).glob("*.md"))
    pages += [path for path in (*handbook.guides(root).values(), target.guide.path) if packaged not in path.parents]
    unique: dict[Path, Path] = {}
    for page in pages:
        if page.is_file():
            unique.setdefault(page.resolve(), page)
    return list(unique.values())


def _audit(name: str, project: "_Project", page: Path) -> Iterator[Finding]:
    own = page.is_relative_to(project.root)
    faults: dict[str, int] = {}
    for mention in mentions(read_text(page, MIB)):
        # A guide of the user's serves many projects, so its paths need not be in this one.
        if own or mention.kind == "guide" or mention.words[0] == "overseer":
            fault = _fault(project, page.parent, mention)
            if fault:
                faults.setdefault(fault, mention.line)
    shown = page.relative_to(project.root) if own else page
    for fault, line in list(faults.items())[:_MOST_PER_FILE]:
        yield Finding("instructions", name, "warning", one_line(f"{shown}:{line} names {fault}.", 400), _REMEDY)
    if len(faults) > _MOST_PER_FILE:
        more = f"{shown} names {len(faults) - _MOST_PER_FILE} more that do not exist."
        yield Finding("instructions", name, "warning", more, "Correct those above, and run `overseer doctor` again.")


def _fault(project: "_Project", folder: Path, mention: Mention) -> str | None:
    first, *args = mention.words
    if mention.kind == "guide":
        return None if handbook.resolve(first, project.root) else f"the guide {first}, which does not exist"
    if mention.kind in ("path", "maybe_path"):
        is_path = mention.kind == "path" or (project.root / first.partition("/")[0]).is_dir()
        return f"`{first}`, which does not exist" if is_path and not project.has_path(first, folder) else None
    if first == "overseer":
        return _unknown_to_overseer(args)
    if first in ("make", "just") and args and re.fullmatch(r"\w[\w.:-]*", args[0]):
        known = project.targets(r"(gnu)?makefile|.*\.mk" if first == "make" else r"\.?justfile|.*\.just")
        if known is not None and args[0] not in known:
            return f"`{first} {args[0]}`, but no {'Makefile' if first == 'make' else 'justfile'} has that target"
    script = re.fullmatch(r"(?:npm|pnpm|yarn|bun) run ([\w:-]+)|npm (test)", " ".join(mention.words[:3]))
    if script and not script[0].split()[-1].startswith("-") and (script[1] or script[2]) not in project.scripts:
        return f"`{script[0]}`, but no package.json has that script"
    if mention.kind == "command" and re.fullmatch(r"[a-z][a-z0-9_-]*", first) and not project.has_program(first):
        return f"the program `{first}`, which is not installed"
    return None


def _unknown_to_overseer(args: Sequence[str]) -> str | None:
    from overseer.cli import cli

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


class _Project:
    """What a root has. Each part is read when it is first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._targets: dict[str, set[str] | None] = {}

    @cached_property
    def files(self) -> list[str]:
        """The tracked files; for a folder that is no repository, those at its top."""
        return git.git(self.root, "ls-files", "-z").split("\0") if is_git_top(self.root) else os.listdir(self.root)

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        """Every tracked file and folder, by its last part."""
        paths = {file[: part.end()] for file in self.files for part in re.finditer("[^/]+", file)}
        endings: dict[str, list[str]] = {}
        for path in paths:
            endings.setdefault(os.path.basename(path), []).append(path)
        return endings

    def has_path(self, name: str, folder: Path) -> bool:
        """People name a file by the end of its path, and name what a build makes, which git ignores."""
        path = os.path.normpath(name)
        longer = [each for each in self._endings.get(os.path.basename(path), ()) if each.endswith(f"/{path}")]
        if any(os.path.lexists(each) for each in (folder / path, *(self.root / each for each in (path, *longer)))):
            return True
        if path.split("/")[0] == ".ace-local" or not is_git_top(self.root):
            return path.startswith(".ace-local") or "/" not in path
        with suppress(OverseerError):  # git fails unless it is ignored.
            return bool(git.git(self.root, "check-ignore", "--no-index", "--", path, f"{path}/"))
        return False

    def has_program(self, name: str) -> bool:
        """Whether the program is installed, or is declared by the project, so that its setup installs it."""
        folders = os.pathsep.join([caller_environment()["PATH"], *(str(self.root / each) for each in _LOCAL_PROGRAMS)])
        return name in _SHELL_WORDS.split() or name in self._declared or bool(shutil.which(name, path=folders))

    @cached_property
    def _declared(self) -> set[str]:
        words = {word for text in self._texts(_MANIFESTS) for word in re.findall(r"[a-z][a-z0-9_-]*", text.lower())}
        return words | ({"tsc"} if "typescript" in words else set())

    @cached_property
    def scripts(self) -> set[str]:
        """The script names of every package.json, since a page may say to go to a package's folder first."""
        names: set[str] = set()
        for text in self._texts(r"package\.json"):
            with suppress(ValueError, TypeError, KeyError):
                names.update(json.loads(text)["scripts"])
        return names

    def targets(self, files: str) -> set[str] | None:
        """The targets of every such build file, or None if one makes up names as it runs."""
        if files not in self._targets:
            heads = [head for text in self._texts(files) for head in re.findall(r"^([^\s#][^\n:]*):(?!=)", text, re.M)]
            heads += [name for text in self._texts(files) for name in re.findall(r"^alias (\S+)", text, re.M)]
            names = {name.lstrip("@") for head in heads for name in head.split()}
            phony = " ".join(line for text in self._texts(files) for line in re.findall(r"^\.PHONY:.*", text, re.M))
            made_up = "$" in phony or any(re.fullmatch(r"[\w-]*%", name) for name in names)
            self._targets[files] = None if made_up else names
        return self._targets[files]

    def _texts(self, pattern: str) -> Iterator[str]:
        for file in {*self.files, *os.listdir(self.root)}:
            if re.fullmatch(pattern, os.path.basename(file), re.IGNORECASE):
                with suppress(OverseerError, OSError):
                    yield read_text(self.root / file, MIB)
