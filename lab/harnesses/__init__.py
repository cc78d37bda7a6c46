"""The interface of a harness (an agent program that Overseer can launch), and the list of built-in ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from lab.settings.sections import Profile


Confinement = Literal["ours", "harness", "none"]
"""Whose sandbox holds an agent."""


@dataclass(frozen=True)
class Launch:
    run: Path
    """The run's folder. A harness may keep files there, but no secret."""
    root: Path
    cwd: Path
    profile: "Profile"
    instructions: Path
    prompt: str
    """The first prompt, with its id."""
    resume: str | None
    """The id in an earlier run's last `session` signal, if that conversation is to go on."""
    env: Mapping[str, str] = field(repr=False)
    coworker: bool
    confinement: Confinement = "none"
    """With `harness`, its own sandbox must be on, and what would be a dialog must be refused."""


@dataclass(frozen=True)
class Command:
    args: Sequence[str]
    """The arguments that follow the harness's program."""
    env: Mapping[str, str] = field(default_factory=dict)
    carries_prompt: bool = False
    """Whether the first prompt is in `args`. Otherwise it is put in the inbox."""
    wrapper: Sequence[str] = ()
    """A command, by absolute path, to put before the program. It execs the rest, or runs it and ends with it."""
    stand_ins: Mapping[Path, Path] = field(default_factory=dict)
    """In our sandbox: for a path, the file that is shown there instead. That file is deleted as the sandbox starts."""


class Harness(Protocol):
    """How to launch one agent program. A launch attaches its courier, and changes none of the user's settings."""

    @property
    def program(self) -> str: ...

    @property
    def resumes(self) -> bool:
        """Whether `command` honours `Launch.resume`."""

    @property
    def TESTED(self) -> str | None:
        """The version of the program that the real tests run, as its `--version` prints it."""

    def command(self, launch: Launch) -> Command: ...

    def will_ask_trust(self, folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool | None:
        """Whether a launch in `folder` will stop to ask if it is trusted. None if that cannot be told.

        With `worktrees`, the same for a new worktree of `folder` that is made there.
        """

    def dialog(self, screen: str) -> str | None:
        """Name the start-up dialog that `screen` shows, if any. These appear before the courier can signal."""


# Modules that each satisfy Harness. With no settings, the first whose program is on PATH is used.
BUILT_IN = {
    "pi": "lab.harnesses.pi",
    "claude": "lab.harnesses.claude",
    "codex": "lab.harnesses.codex",
    "opencode": "lab.harnesses.opencode",
    "gemini": "lab.harnesses.gemini",
    "clerk": "lab.harnesses.clerk",
}
WITH_OWN_SANDBOX = ("claude", "codex")
MODEL_HARNESSES = tuple(name for name in BUILT_IN if name != "clerk")


def built_in(name: str) -> Harness:
    harness: Harness = import_module(BUILT_IN[name])
    return harness


def dialog_on(harness: str, screen: str) -> str | None:
    return built_in(harness).dialog(screen) if harness in BUILT_IN else None


def options(**values: str | None) -> list[str]:
    """Return `--name value` for each value that is set."""
    return [word for name, value in values.items() if value for word in (f"--{name.replace('_', '-')}", value)]
