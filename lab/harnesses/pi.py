"""Pi, whose courier is the extension in `pi.mjs`."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lab.harnesses import Command, Launch, options
from lab.harnesses.verifying import verify_commands
from lab.system.files import write_record
from lab.system.installation import python_module

program = "pi"
resumes = True
TESTED = "1.10.0"

_NEED_TRUST = "settings.json mcp.json extensions skills prompts themes SYSTEM.md APPEND_SYSTEM.md"


def command(launch: Launch) -> Command:
    profile = launch.profile
    extension = str(Path(__file__).with_name("pi.mjs"))
    session = launch.resume or str(uuid.uuid4())
    args = options(extension=extension, model=profile.model, thinking=profile.thinking, session_id=session)
    rules = {
        "level": profile.permissions,
        "verify": verify_commands(launch),
        "judge": python_module("overseer.acp.rules"),
    }
    write_record(launch.run / "courier.json", rules)
    if launch.coworker and profile.trust_worktrees:
        args.append("--approve")
    return Command([*args, *profile.args])


def dialog(screen: str) -> str | None:
    question = "Trust project folder?"
    return question if question in screen else None


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool | None:
    """Pi asks about a folder that would add to its settings, unless that or one above it has been answered for."""
    home = Path(env.get("HOME") or Path.home()).resolve()
    place = worktrees or folder  # An answer for a repository does not reach its worktrees.
    folders = [place, *place.parents]
    additions = [folder / ".pi" / name for name in _NEED_TRUST.split()]
    additions += [each / ".agents/skills" for each in (folder, *folders) if each != home]
    if not any(map(os.path.exists, additions)):
        return False
    own = Path(os.path.expanduser(env.get("PI_CODING_AGENT_DIR") or home / ".pi/agent"))
    try:
        answers = _settings(own / "trust.json")
        if any(answers.get(str(each)) is not None for each in folders):
            return False
        return _settings(own / "settings.json").get("defaultProjectTrust") not in ("always", "never")
    except (OSError, ValueError, AttributeError):
        return None


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
