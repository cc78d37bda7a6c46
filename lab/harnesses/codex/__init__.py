"""Codex: its terminal interface and our courier are two clients of an app server that lives for one launch.

Hooks would miss a failed turn, and `codex queue` holds its messages after Esc. The server has neither gap.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from lab.errors import OverseerError
from lab.harnesses import Command, Launch, companion, options
from lab.harnesses.codex import config, permissions, server
from lab.roots import label
from lab.system.installation import shim_dir

program = "codex"
resumes = True
TESTED = "0.177.3"

_DIALOGS = {
    **{words: words for words in ("Trust this folder?", "Hooks need review", "Sign in with ChatGPT", "Try new model")},
    "Skip until next version": "Update available",  # Its title is also that of a banner which stops nothing.
    "Codex now uses": "The model is no longer available",
}
# Menus that would wait for a key. `server` adds the one that offers a model's successor.
_NO_MENUS = {"check_for_update_on_startup": False, "notice.hide_rate_limit_model_nudge": True}
_ARGUMENT_BYTES = 128 * 1024  # Linux takes no longer argument.
_AS_SETTING = {
    "-s": "sandbox_mode",
    "--sandbox": "sandbox_mode",
    "-a": "approval_policy",
    "--ask-for-approval": "approval_policy",
}
_PERMISSION_KEYS = ("sandbox_mode", "approval", "default_permissions", "permissions")
_UNSUPPORTED_FLAGS = ("-p", "--profile", "--oss", "--remote", "--cloud")  # These bypass or replace our server.


def command(launch: Launch) -> Command:
    profile = launch.profile
    given, folders, rest = _sort_args(profile.args)
    own = config.read(launch.cwd, launch.env, given)
    path = config.lookup(own, "shell_environment_policy.set.PATH") or launch.env["PATH"]
    chosen = {"model": profile.model, "model_reasoning_effort": profile.thinking, **permissions.level(launch, given)}
    shared = [*config.flags(_NO_MENUS), *given, *config.flags(chosen)]
    needed = {
        # Commands run in a login shell, whose profile may replace PATH.
        "shell_environment_policy.set.PATH": f"{shim_dir()}{os.pathsep}{path}",
        "shell_environment_policy.set.OVERSEER_RUN": str(launch.run),
        **permissions.settings(launch, own, folders),
    }
    served = [*chain(*shared, *config.flags(needed)), *_instructions(launch, own)]
    wrapper = [sys.executable, "-I", "-S", server.__file__, str(len(served)), *served]
    wrapper += companion.wrapper(f"{__name__}.courier", label(launch.cwd), launch.resume or "")

    # The interface opens each new conversation with settings of its own, but refuses those that it cannot send.
    refused = ("sandbox_workspace_write", *(_PERMISSION_KEYS if launch.resume else ()))
    args = [
        *options(remote=server.ADDRESS),
        *(["resume", launch.resume] if launch.resume else []),
        *options(cd=str(launch.cwd)),  # Without it, a client of a server skips the question of trust.
        *chain(*((flag, value) for flag, value in shared if not value.startswith(refused))),
        *["--dangerously-bypass-hook-trust"] * (launch.confinement == "ours"),  # A project's hooks are confined too.
        *rest,
    ]
    return Command(args, wrapper=wrapper)


def dialog(screen: str) -> str | None:
    return next((name for words, name in _DIALOGS.items() if words in screen), None)


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool | None:
    try:
        return not config.trust(config.users(env), folder)
    except OverseerError:
        return None


def _sort_args(args: Sequence[str]) -> tuple[list[config.Flag], list[str], list[str]]:
    """Split a profile's `args` into settings (for client and server), added folders (server only) and the rest."""
    given: list[config.Flag] = []
    folders: list[str] = []
    rest: list[str] = []
    words = iter(args)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag in _UNSUPPORTED_FLAGS:
            cause = f"Codex's {flag} cannot be used in a profile's `args`"
            raise OverseerError(cause, "Give its settings with -c, or set CODEX_HOME in the profile's `env`")
        if flag not in (*_AS_SETTING, "-c", "--config", "--enable", "--disable", "--add-dir"):
            rest.append(word)
            continue
        value = value if joined else next(words, "")
        if flag == "--add-dir":
            folders.append(value)
        elif flag in _AS_SETTING:
            given += config.flags({_AS_SETTING[flag]: value})
        else:
            given.append(("-c" if flag == "--config" else flag, value))
    return given, folders, rest


def _instructions(launch: Launch, own: config.Layers) -> config.Flag:
    guide = launch.instructions.read_bytes().decode()
    parts = [config.lookup(own, "developer_instructions"), guide, permissions.advice(launch)]
    (flag,) = config.flags({"developer_instructions": "\n\n".join(str(part) for part in parts if part)})
    size = len(os.fsencode(flag[1]))
    if size >= _ARGUMENT_BYTES:
        cause = f"the instructions come to {size // 1024} KB, and Codex can be given less than 128 KB"
        raise OverseerError(cause, "Shorten the guide, or move a part to a file that it names")
    return flag
