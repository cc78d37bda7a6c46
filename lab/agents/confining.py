"""How a coworker is confined: by our sandbox, by its harness's own, or not at all."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lab.agents.profiles import Agent
from lab.errors import OverseerError
from lab.harnesses import WITH_OWN_SANDBOX, Confinement
from lab.runs import conversation
from lab.sandbox import bubblewrap, layout, logins
from lab.sandbox.bubblewrap import Mount
from lab.settings import Settings

REMEDIES = (
    "Either make bubblewrap start (`overseer doctor` says how), or let agents run unconfined "
    "with `sandbox: {mode: off}` in ~/.ace/overseer/config.yml"
)


def confinement_of(settings: Settings, agent: Agent) -> Confinement:
    """Raise if the agent may not be launched, because nothing here can confine it."""
    harness = agent.profile.harness
    if settings.config.sandbox.mode == "off":
        return "none"
    if not (problem := bubblewrap.problem()):
        return "ours"
    built_in = harness not in settings.config.harnesses
    if built_in and harness in WITH_OWN_SANDBOX:
        return "harness"
    if built_in and harness == "clerk":  # It follows fixed rules.
        return "none"
    raise OverseerError(f"{harness} has no sandbox of its own, and ours cannot be used: {problem}", REMEDIES)


def as_confined(agent: Agent, confinement: Confinement) -> Agent:
    """Return the agent with the profile that it runs with. A sandbox takes the place of its dialogs."""
    if confinement == "none":
        return agent
    level = "ask" if agent.profile.permissions == "ask" else "full" if confinement == "ours" else "edit"
    return replace(agent, profile=agent.profile.model_copy(update={"permissions": level, "trust_worktrees": True}))


def wrapper(
    settings: Settings,
    place: layout.Workplace,
    agent: Agent,
    run: Path,
    argv: Sequence[str],
    env: Mapping[str, str],
    given: Iterable[str],
    stand_ins: Mapping[Path, Path],
) -> list[str]:
    """Return the words to put before a coworker's command. `given` names the variables that are meant for it."""
    if confinement_of(settings, agent) != "ours":
        return layout.unconfined(settings, place, env, given)
    harness = os.path.basename(agent.harness.program)  # Also where a custom harness runs a known program.
    (run / "signals.jsonl").touch()
    own = [
        *logins.mounts(harness, env, run.parent / "home"),
        Mount("read", run.parent),
        # A mount of its own keeps each of these from being replaced, as by a link.
        *(Mount("write", run / name) for name in ("", "inbox", "signals.jsonl", conversation.FILE)),
        *(Mount("read", run / name) for name in ("run.json", "sent.jsonl")),
        *(Mount("copy", path, source) for path, source in stand_ins.items()),
    ]
    return layout.confined(settings, place, env, given, harness, own, _programs(argv))


def _programs(argv: Sequence[str]) -> Iterator[Path]:
    """Yield the files that a command names, and the whole package that one of them may belong to."""
    for word in argv:
        if os.path.isabs(word) and os.path.isfile(word):
            real = Path(word).resolve()
            yield next((folder for folder in reversed(real.parents) if folder.name == "node_modules"), real)
            yield Path(word)
