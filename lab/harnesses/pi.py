"""Pi, whose courier is the extension in `pi.mjs`."""

import uuid
from pathlib import Path

from lab.harnesses import Command, Launch, options

program = "pi"
resumes = True


def command(launch: Launch) -> Command:
    profile = launch.profile
    extension = str(Path(__file__).with_name("pi.mjs"))
    session = launch.resume or str(uuid.uuid4())
    args = options(extension=extension, model=profile.model, thinking=profile.thinking, session_id=session)
    if launch.coworker and profile.trust_worktrees:
        args.append("--approve")
    return Command([*args, *profile.args])


def dialog(screen: str) -> str | None:
    return question if (question := "Trust project folder?") in screen else None
