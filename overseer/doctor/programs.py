"""tmux, git and the agents' programs."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from lab.agents.confining import confinement_of
from lab.agents.launch import find_program
from lab.agents.profiles import Agent, installed_harnesses, named_agent
from lab.errors import OverseerError
from lab.harnesses import BUILT_IN, built_in
from lab.roots import is_git_top
from lab.runs.courier import redact
from lab.sandbox import bubblewrap
from lab.settings.sections import Profile
from lab.system import git
from lab.system.commands import run_command
from lab.system.environment import caller_environment
from lab.terminal import terminal
from lab.text import one_line
from overseer.doctor.finding import Finding, Status, failure
from overseer.starting.targets import Target
from overseer.work.worktree import location

_VERSION_SECONDS = 60
_HOW_TO_START = (
    "Install the package bubblewrap. On Ubuntu 24.04, also give `bwrap` an AppArmor profile that grants `userns`."
)


def tools(root: Path) -> Iterator[Finding]:
    try:
        version = terminal().check()
        terminal().check_server()
        yield Finding("tmux", "", "ok", version)
    except (OverseerError, OSError) as error:
        yield failure("tmux", "", error)
    try:
        yield Finding("git", "", "ok", git.check_version(root))
    except (OverseerError, OSError) as error:
        yield failure("git", "", error)


def harnesses(targets: Mapping[str, Target]) -> Iterator[Finding]:
    """Check the harnesses in use, and the others on PATH, whose faults are only warnings."""
    found: dict[str, tuple[Agent, Status]] = {}
    for agent in (each for target in targets.values() for each in (target.agent, *_coworkers(target))):
        try:
            found.setdefault(find_program(agent), (agent, "error"))
        except OverseerError as error:
            yield failure("harness", agent.profile.harness, error)
    for name in installed_harnesses():
        agent = Agent(name, Profile(harness=name), built_in(name), {})
        found.setdefault(find_program(agent), (agent, "warning"))
    with ThreadPoolExecutor(4) as pool:
        yield from pool.map(lambda program: _version(program, *found[program]), found)


def _version(program: str, agent: Agent, fault: Status) -> Finding:
    name, tested = agent.profile.harness, agent.harness.TESTED
    if not tested:
        return Finding("harness", name, "ok", "built in" if name in BUILT_IN else program)
    env, remedy = {**caller_environment(), **agent.env}, "Install it again."
    try:
        done = run_command([program, "--version"], timeout=_VERSION_SECONDS, env=env, errors="replace")
    except subprocess.TimeoutExpired:
        return Finding("harness", name, fault, f"{program} told no version in {_VERSION_SECONDS} s.", remedy)
    except OSError as error:
        return Finding("harness", name, fault, f"{program} cannot be run: {error.strerror}.", remedy)
    if done.returncode:
        said = one_line(redact(done.stderr or done.stdout, env), 300)
        return Finding("harness", name, fault, f"`{program} --version` exits with {done.returncode}: {said}", remedy)
    version = re.search(r"\d+\.\d+\.\d+\S*", done.stdout or done.stderr)
    if version and version[0] == tested:
        return Finding("harness", name, "ok", f"{tested}, as tested")
    message = f"{program} is {version[0] if version else 'of an unknown version'}; Overseer was tested with {tested}."
    return Finding("harness", name, "warning", message, f"If its turns go unconfirmed, install {name} {tested}.")


def sandbox(targets: Mapping[str, Target]) -> Iterator[Finding]:
    """Start one, and say what follows for each coworker if that fails."""
    if any(target.settings.config.sandbox.mode == "off" for target in targets.values()):
        message = "sandbox.mode is off, so coworkers, `setup` and `verify` can do all that you can."
        yield Finding("sandbox", "", "warning", message, "Remove that setting.")
        return
    if not (problem := bubblewrap.problem()):
        yield Finding("sandbox", "", "ok", "bubblewrap starts")
        return
    remedy = (
        _HOW_TO_START if sys.platform == "linux" else "Use Claude Code or Codex, which have a sandbox of their own."
    )
    yield Finding("sandbox", "", "warning", f"{problem}, so `setup` and `verify` run unconfined.", remedy)
    for name, target in targets.items():
        for coworker in _coworkers(target) if is_git_top(target.root) else ():
            try:
                confinement_of(target.settings, coworker)
            except OverseerError as error:
                yield failure("sandbox", name, error)


def trust(targets: Mapping[str, Target]) -> Iterator[Finding]:
    for name, target in targets.items():
        root, agent = target.root, target.agent
        if asks := _asks(agent, root):
            once = f"cd {shlex.quote(str(root))} && {agent.harness.program}"
            yield Finding("trust", name, "warning", f"{asks} {root}.", f"Answer it once: `{once}`.")
        worktrees = location(target.settings, "task")[0].parent
        for coworker in _coworkers(target) if is_git_top(root) and target.settings.config.sandbox.mode == "off" else ():
            already_warned = asks and coworker.profile.harness == agent.profile.harness
            if not (already_warned or coworker.profile.trust_worktrees) and (also := _asks(coworker, root, worktrees)):
                remedy = f"Set `trust_worktrees: true` in the profile '{coworker.name}'."
                yield Finding("trust", name, "warning", f"{also} a coworker's worktree in {worktrees}.", remedy)


def _asks(agent: Agent, root: Path, worktrees: Path | None = None) -> str | None:
    asks = agent.harness.will_ask_trust(root, {**caller_environment(), **agent.env}, worktrees)
    # Nothing is known of a custom harness, so there is nothing to say.
    if asks or (asks is None and agent.harness.TESTED):
        return f"{agent.profile.harness} {'will' if asks else 'may'} stop to ask if it can trust"
    return None


def _coworkers(target: Target) -> Iterator[Agent]:
    """The agents that play a root's roles. A profile that cannot be read is a finding of the settings."""
    config = target.settings.config
    if any(role not in config.roles or not config.roles[role].profile for role in config.work.roles):
        yield target.agent
    for name in role_profiles(target):
        with suppress(OverseerError, OSError):
            yield named_agent(target.settings, name, ())


def role_profiles(target: Target) -> dict[str, tuple[str, ...]]:
    """Return each profile that a role names or a profile falls back on, with the setting that names it."""
    roles = target.settings.config.roles
    keys = [("roles", role, key) for role in roles for key in ("profile", "critical_profile", "retry_profile")]
    named = [(getattr(roles[at[1]], at[2]), at) for at in keys]
    named += [(each.fallback, ("profiles", name, "fallback")) for name, each in target.settings.config.profiles.items()]
    return {name: at for name, at in named if name}
