"""Codex: its terminal interface and our courier are two clients of an app server that lives for one launch.

Hooks would miss a failed turn, and `codex queue` holds its messages after Esc. The server has neither gap.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.errors import OverseerError
from lab.harnesses import Command, Launch, companion, options
from lab.harnesses.codex import config, permissions, server
from lab.installation import shim_dir
from lab.roots import label

program = "codex"
resumes = True
TESTED = "0.177.3"

_DIALOGS = ("Trust this folder?", "Hooks need review", "Choose how you want to use Codex", "Update available")
_ARGUMENT_BYTES = 128 * 1024  # Linux takes no longer argument.


def command(launch: Launch) -> Command:
    profile = launch.profile
    given, folders, rest = _sort_args(profile.args)
    own = config.read(launch.cwd, launch.env, given)
    path = config.lookup(own, "shell_environment_policy.set.PATH") or launch.env["PATH"]
    settings = {
        "model": profile.model,
        "model_reasoning_effort": profile.thinking,
        # Commands run in a login shell, whose profile may replace PATH.
        "shell_environment_policy.set.PATH": f"{shim_dir()}{os.pathsep}{path}",
        "shell_environment_policy.set.OVERSEER_RUN": str(launch.run),
        **permissions.settings(launch, own, folders),
    }
    served = [*given, *config.flags(settings), *_instructions(launch, own)]
    wrapper = [sys.executable, "-I", "-S", server.__file__, str(len(served)), *served]
    wrapper += companion.wrapper(f"{__name__}.courier", label(launch.cwd), launch.resume or "")
    args = [
        *options(remote=server.ADDRESS),
        *(["resume", launch.resume] if launch.resume else []),
        # Without --cd, a client of a server skips the question of trust.
        *options(cd=str(launch.cwd), model=profile.model),
        *given,
        *config.flags({"model_reasoning_effort": profile.thinking}),
        *rest,
    ]
    return Command(args, wrapper=wrapper)


def dialog(screen: str) -> str | None:
    return next((words for words in _DIALOGS if words in screen), None)


def will_ask_trust(folder: Path, env: Mapping[str, str]) -> bool | None:
    try:
        return not config.trusts(config.users(env), folder)
    except OverseerError:
        return None


def _sort_args(args: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """A profile's `args`: settings, which the server needs too; folders to add, which only it takes; the rest."""
    given: list[str] = []
    folders: list[str] = []
    rest: list[str] = []
    words = iter(args)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag == "--add-dir":
            folders.append(value if joined else next(words, ""))
        elif flag in ("-c", "--config", "--enable", "--disable"):
            given += ["-c" if flag == "--config" else flag, value if joined else next(words, "")]
        else:
            rest.append(word)
    return given, folders, rest


def _instructions(launch: Launch, own: config.Layers) -> list[str]:
    guide = launch.instructions.read_bytes().decode()
    parts = [config.lookup(own, "developer_instructions"), guide, permissions.advice(launch)]
    flags = config.flags({"developer_instructions": "\n\n".join(str(part) for part in parts if part)})
    if (size := len(os.fsencode(flags[-1]))) >= _ARGUMENT_BYTES:
        cause = f"the instructions come to {size // 1024} KB, and Codex can be given less than 128 KB"
        raise OverseerError(cause, "Shorten the guide, or move a part to a file that it names")
    return flags
