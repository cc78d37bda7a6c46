"""Gemini CLI, over the Agent Client Protocol."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lab.harnesses import Command, Launch, acp, options

program = "gemini"
resumes = True
TESTED = "0.72.0"
WHO_CAN_LOG_IN = (
    "Gemini CLI needs a Code Assist Standard or Enterprise licence, or a paid API or Vertex key. "
    "A personal Google login (free, Pro or Ultra) does not work."
)


def command(launch: Launch) -> Command:
    profile = launch.profile
    # In its default mode it asks about every edit and command, and the courier answers by the profile's level.
    args = ["--acp", *options(model=profile.model, approval_mode="default" if profile.permissions else None)]
    if launch.coworker and profile.trust_worktrees:
        args.append("--skip-trust")
    return acp.through_courier(launch, [*args, *profile.args], replace(acp.options_of(launch), model=None))


def dialog(screen: str) -> None:
    return None


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool:
    """Over the protocol it never asks. In a folder that is not trusted, it ignores that folder's own settings."""
    return False
