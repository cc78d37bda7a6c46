"""Checking that a lab or a project can run. It launches no agent."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from lab import membership
from lab.agents.profiles import named_agent
from lab.errors import OverseerError
from lab.remote_roots import is_satellite
from lab.roots import is_git_top, is_lab
from lab.settings import Settings, load_settings
from lab.topology import load_topology, remote_projects
from overseer.doctor import eyes, forges, hosts, instructions, notices, programs, state, trial, work
from overseer.doctor.finding import Finding, failure
from overseer.starting.targets import Target, lab_target, listed_target, lone_target

_Check = Callable[[Mapping[str, Target]], Iterable[Finding]]
_ORDER = (
    "host",
    "tmux",
    "git",
    "harness",
    "sandbox",
    "settings",
    "guide",
    "instructions",
    "work",
    "deep",
    "trust",
    "forge",
    "eyes",
    "notify",
    "state",
)


def examine(root: Path, deep: bool = False) -> list[Finding]:
    """Run every check.

    A root that cannot be read costs only the checks that need it. Only `deep` runs commands or writes files.
    """
    targets: dict[str, Target] = {}
    findings = [*programs.tools(root)]
    for name, found in _targets(root):
        if isinstance(found, Target):
            targets[name] = found
            findings += _settings(name, found)
        else:
            findings.append(found)
    checks: dict[str, _Check] = {
        "harness": programs.harnesses,
        "sandbox": programs.sandbox,
        "trust": programs.trust,
        "forge": forges.tokens,
        "eyes": eyes.examine,
        "notify": notices.examine,
        "state": partial(state.examine, root),
        "settings": work.examine,
        "instructions": instructions.examine,
    }
    for name, check in checks.items():
        findings += _contained(name, check, targets)
    for name, target in targets.items():
        if deep and target.scope == "project":
            findings += trial.examine(name, target.settings)
    elsewhere = list(hosts.examine(root, deep))
    # Roots share files and programs, and so their faults.
    unique: dict[object, Finding] = {}
    for each in findings:
        shared = each.status == "error" or (each.status == "warning" and each.check == "settings")
        unique.setdefault(each.message if shared else each, each)
    return sorted([*unique.values(), *elsewhere], key=lambda each: (*_ORDER, each.check).index(each.check))


def _contained(name: str, check: _Check, targets: Mapping[str, Target]) -> list[Finding]:
    """Run a check. If a root makes it fail, that is a finding, and the other roots are still checked."""
    try:
        return list(check(targets))
    except* (OverseerError, OSError) as group:  # Some checks run in a task group.
        errors = [each for each in group.exceptions if isinstance(each, OverseerError | OSError)]
    if len(targets) <= 1:
        return [failure(name, next(iter(targets), ""), error) for error in errors]
    return [each for subject, target in targets.items() for each in _contained(name, check, {subject: target})]


def _targets(root: Path) -> Iterator[tuple[str, Target | Finding]]:
    """What `overseer start` would start from here, under the names that the user knows."""
    name = "(lab)" if is_lab(root) else root.name
    try:
        settings = load_settings(root)
    except (OverseerError, OSError) as error:
        yield name, failure("settings", name, error)
        return
    if is_satellite(root):  # It has no agent of its own.
        yield from _projects(settings)
        return
    try:
        alone = settings.config.start.scope == "project" or (is_git_top(root) and not is_lab(root))
        yield name, lone_target(settings) if alone else lab_target(settings)
    except (OverseerError, OSError) as error:
        yield name, failure("settings", name, error)
    if is_lab(root):
        yield from _projects(settings)
    elif settings.config.start.scope != "project" and not membership.lab_of(root):
        message = f"{root} lists no projects, and is not set up as a project itself."
        yield name, Finding("settings", name, "warning", message, "Run `overseer init`, or run this in your lab.")


def _projects(lab: Settings) -> Iterator[tuple[str, Target | Finding]]:
    try:
        projects = load_topology(lab.root)
    except (OverseerError, OSError) as error:
        yield "", failure("settings", "(lab)", error)
        return
    if not (projects or remote_projects(lab.root)):
        yield "", Finding("settings", "(lab)", "warning", "It lists no projects.", "Run `overseer projects add PATH`.")
    for project in projects:
        try:
            yield project.id, listed_target(project, lab)
        except (OverseerError, OSError) as error:
            yield project.id, failure("settings", project.id, error)


def _settings(name: str, target: Target) -> Iterator[Finding]:
    settings, agent = target.settings, target.agent
    profile = ", ".join(filter(None, (agent.profile.harness, agent.profile.model, agent.profile.thinking)))
    yield Finding("settings", name, "ok", f"profile {agent.name}: {profile}")
    yield Finding("guide", name, "ok", target.guide.source)
    for warning in settings.warnings:
        yield Finding("settings", name, "warning", warning, "Correct or remove it, unless another tool reads it.")
    used = programs.role_profiles(target)
    for other in {**settings.config.profiles, **used}:
        try:
            named_agent(settings, other, used.get(other, ()))
        except (OverseerError, OSError) as error:
            yield failure("settings", name, error, "error" if other in used else "warning")
