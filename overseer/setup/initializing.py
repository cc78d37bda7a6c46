"""The files that make a folder a lab, or a repository a project that runs alone. None is ever overwritten."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.agents.profiles import installed_harnesses
from lab.errors import OverseerError, describe
from lab.formats.editing import render
from lab.harnesses import BUILT_IN, MODEL_HARNESSES, gemini
from lab.roots import (
    SETTINGS_FILE,
    TOPOLOGY_FILE,
    checkout_of_bare,
    find_root,
    is_bare,
    is_git_top,
    is_lab,
    main_checkout,
    make_state_dir,
    own_git_dir,
)
from lab.settings import Settings, load_settings
from lab.settings.sections import DEFAULT_PROFILE
from lab.system.files import locked, write_whole
from lab.text import suggest
from lab.topology import MAX_PROJECTS, load_topology
from overseer.setup.listing import entry_for, free_id, repository_at
from overseer.setup.proposing import Proposal, inline, propose, work_section

SEARCH_DEPTH = 3

_TOPOLOGY = """\
# The projects of this lab. `overseer projects add|remove` edit this list and keep your comments.
#   id    names the project in commands, and its tmux session
#   path  is the top of its git repository, relative to the lab; ~ expands
schema_version: 1
topology:
  projects:"""

_HEADING = "# Overseer's settings here. `overseer config show` prints them all."
_ALONE = ("start:", "  scope: project  # `overseer start` here runs this project alone, in tmux")
_IN_A_LAB = ("# The lab's agent uses this profile, and so does every project that names none of its own.",)

_UNATTENDED = (
    "eyes:",
    "  restart_overseers: true     # start an overseer again that has died",
    "  keep_awake: true            # hold off idle sleep while agents work",
)

# What each key is for, and an example for when it is not set.
_PROFILE = {
    "harness": (" | ".join(BUILT_IN), ""),
    "model": ("unset: the harness's own default", "provider/model"),
    "thinking": ("unset: the harness's own default", "high"),
    "permissions": ("ask | edit | full, outside the sandbox; unset: the mode that you use yourself", "edit"),
    "trust_worktrees": ("with the sandbox off: no trust dialog in new worktrees", "true"),
}


@dataclass(frozen=True)
class Place:
    root: Path
    scope: Literal["lab", "project"]
    repositories: Sequence[Path]


@dataclass(frozen=True)
class File:
    path: Path
    status: Literal["written", "kept", "dry_run"]
    text: str | None = None


def find_place(folder: Path, paths: Sequence[Path], warn: Callable[[str], object]) -> Place:
    """Decide what `init` sets up.

    A lab in `folder` of the repositories in `paths`, or below it. With none, the root that `folder` is in.
    """
    folder = folder.resolve()
    lab = main_checkout(folder) if is_git_top(folder) else folder
    found: list[Path] = []
    for path in paths:
        given = Path(os.path.realpath(os.path.expanduser(path)))
        alone = given != lab and (is_git_top(given) or is_bare(given) or not given.is_dir())
        inside = [repository_at(given)] if alone else list(_search(given, SEARCH_DEPTH, warn))
        if not inside and any(map(is_git_top, given.parents)):
            inside = [repository_at(given)]  # It refuses, and names the top of the repository.
        if not inside:
            remedy = f"Name each repository's top, or a folder at most {SEARCH_DEPTH} levels above them"
            raise OverseerError(f"there is no git repository in {given}", remedy)
        found += inside
    # What lies in a repository is its submodules and vendored code, unless it is said to be more.
    root = find_root(folder)
    if not paths and is_git_top(root) and not is_lab(root):
        return Place(root, "project", [])
    found = [each for each in dict.fromkeys(found or _search(folder, SEARCH_DEPTH, warn)) if each != lab]
    if len(found) > MAX_PROJECTS:
        raise OverseerError(f"that is more than the limit of {MAX_PROJECTS} projects", "Name those that you want")
    return Place(lab if found else root, "lab", found)


def _search(folder: Path, depth: int, warn: Callable[[str], object]) -> Iterator[Path]:
    try:
        children = sorted(child for child in folder.iterdir() if os.path.isdir(child))
    except OSError as error:
        warn(f"{folder} was not searched: {error.strerror}.")
        return
    for child in children:
        if child.name.startswith(".") or child.name == "node_modules":
            continue
        top = child.resolve()
        git_dir = own_git_dir(top) if is_git_top(top) else top
        if is_bare(git_dir):
            yield from filter(None, [checkout_of_bare(git_dir)])
        elif is_git_top(top):
            if main_checkout(top) == top:
                yield top
        elif depth > 1 and not child.is_symlink():
            yield from _search(child, depth - 1, warn)


def profile_name(settings: Settings) -> str:
    return settings.config.start.profile or DEFAULT_PROFILE


def harness_choices(settings: Settings, named: str | None) -> list[str]:
    """Return the harness that was named, else the one in the user's own profile, else those on PATH."""
    known = [*BUILT_IN, *settings.config.harnesses]
    if named:
        if not (matches := [name for name in (named, named.lower()) if name in known]):
            raise OverseerError(f"unknown harness '{named}'", suggest(named, known))
        return matches[:1]
    if profile := settings.config.profiles.get(profile_name(settings)):
        return [profile.harness]
    if not (found := installed_harnesses()):
        remedy = "Install one, or pass `--harness clerk` to try Overseer without a model"
        raise OverseerError(f"none of {', '.join(MODEL_HARNESSES)} is on PATH", remedy)
    return found


def entries(place: Place) -> list[dict[str, str]]:
    named: dict[str, Path] = {}
    for root in place.repositories:
        named[free_id(root, named)] = root
    return [entry_for(place.root, name, root) for name, root in named.items()]


def settings_text(place: Place, name: str, profile: Mapping[str, object], unattended: bool) -> str:
    lines = [_HEADING, *(_ALONE if place.scope == "project" else _IN_A_LAB), "profiles:", f"  {render(name)}:"]
    for key, (meaning, example) in _PROFILE.items():
        setting = f"# {key}: {example}" if profile.get(key) is None else f"{key}: {render(profile[key])}"
        lines.append(f"    {setting:<26}  # {meaning}")
    lines += [line if unattended else f"# {line}" for line in _UNATTENDED]
    return "\n".join(lines) + "\n"


def create(root: Path, name: Path, text: str | None, dry_run: bool) -> File:
    path = root / name
    if text is None or os.path.lexists(path):
        return File(path, "kept")
    if dry_run:
        return File(path, "dry_run", text)
    with locked(make_state_dir(root) / "topology.lock"):
        if os.path.lexists(path):
            return File(path, "kept")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, text, mode=0o666)
    with suppress(OverseerError):  # Once it has been read as the person's own, it stays trusted when it is committed.
        load_settings(root)
    return File(path, "written", text)


def unlisted(place: Place) -> list[Path]:
    """The repositories that a topology which was already there leaves out."""
    listed = {project.root for project in load_topology(place.root)}
    return [root for root in place.repositories if root not in listed]


def unapplied(settings: Settings, asked: Mapping[str, object]) -> list[str]:
    """The profile's keys that were asked for, and that settings which were already there do not have."""
    profile = settings.config.profiles.get(profile_name(settings))
    return [key for key, value in asked.items() if value not in (None, getattr(profile, key, None))]


def proposals(place: Place, warn: Callable[[str], object]) -> list[Proposal]:
    """Propose the `work` settings that are missing, for each project that is or will be listed."""
    roots = [place.root] if place.scope == "project" else place.repositories
    if is_lab(place.root):
        roots = [project.root for project in load_topology(place.root) if project.root and not project.problem]
    found = []
    for root in roots:
        try:
            found.append(propose(load_settings(root)))
        except (OverseerError, OSError) as error:
            warn(f"Nothing is proposed for {root}: {describe(error)}")
    return found


@dataclass(frozen=True, kw_only=True)
class Project(Proposal):
    """What was proposed for one project, and whether its settings file took that. The field names are public."""

    file: File


@dataclass(frozen=True)
class Outcome:
    status: Literal["ready", "partial", "dry_run"]
    scope: str
    root: Path
    files: Sequence[File]
    message: str
    projects: Sequence[Project] = ()


def initialize(
    place: Place,
    settings: Settings,
    profile: Mapping[str, object],
    paths_named: bool,
    dry_run: bool,
    proposed: Sequence[Proposal] = (),
    unattended: bool = False,
) -> Outcome:
    """Write the missing files.

    `partial` means that something was asked for which only a change to an existing file could give.
    """
    files, notes, partial = [], [], False
    if place.scope == "lab":
        listed = "".join(f"\n    - {render(entry)}" for entry in entries(place)) or " []"
        files.append(create(place.root, TOPOLOGY_FILE, f"{_TOPOLOGY}{listed}\n", dry_run))
        if files[-1].status == "kept" and (left := unlisted(place)):
            notes.append(f"Not listed: {', '.join(map(str, left))}. `overseer projects add PATH` lists one.")
            partial = paths_named
        elif files[-1].status != "kept" and not place.repositories:
            notes.append("No git repository was found here. `overseer projects add PATH` lists one.")
    own_work = [line for each in proposed if each.root == place.root for line in work_section(each)]
    text = settings_text(place, profile_name(settings), profile, unattended) + "".join(f"{line}\n" for line in own_work)
    files.append(create(place.root, SETTINGS_FILE, None if settings.own else text, dry_run))
    if files[-1].status == "kept" and (keys := unapplied(settings, profile)):
        notes.append(f"Not applied: {', '.join(keys)}. Set them under `profiles` in {files[-1].path}.")
        partial = True
    if profile.get("harness") == "gemini":
        notes.append(gemini.WHO_CAN_LOG_IN)
    eyes = settings.config.eyes
    if not (eyes.restart_overseers and eyes.keep_awake) and unattended and files[-1].status == "kept":
        notes.append(f"Not applied: restart_overseers, keep_awake. Set them under `eyes` in {files[-1].path}.")
        partial = True
    elif not (eyes.restart_overseers or eyes.keep_awake or unattended) and files[-1].status == "written":
        notes.append("To keep this machine awake overnight, set `eyes.keep_awake: true`.")
    if files[-1].status != "kept":
        notes.append(_budgets(settings))
    projects = []
    for each in (each for each in proposed if not each.empty):
        file = files[-1]
        if each.root != place.root:
            file = create(each.root, SETTINGS_FILE, "\n".join([_HEADING, *_ALONE, *work_section(each), ""]), dry_run)
        if file.status == "kept":
            notes.append(f"Proposed for {file.path}: `{inline(each)}`.")
        projects.append(Project(**vars(each), file=file))
    status: Literal["ready", "partial", "dry_run"] = "dry_run" if dry_run else "partial" if partial else "ready"
    return Outcome(status, place.scope, place.root, files, "\n".join(notes), projects)


def _budgets(settings: Settings) -> str:
    work = settings.config.work
    task, day = ("any sum" if each is None else f"${each:g}" for each in (work.max_usd_per_task, work.max_usd_per_day))
    return f"Agents may spend {task} a task and {day} a day in a project (work.max_usd_per_task, max_usd_per_day)."
