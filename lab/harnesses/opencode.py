"""OpenCode, whose courier is the plugin in `opencode.mjs`."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from lab.errors import OverseerError
from lab.harnesses import Command, Launch, options
from lab.harnesses.verifying import GIT_AT_EDIT, verify_commands
from lab.system.files import write_record, write_whole

program = "opencode"
resumes = True
TESTED = "1.19.5"

_FILE, _CONTENT = "OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT"


def command(launch: Launch) -> Command:
    profile = launch.profile
    if profile.model and "/" not in profile.model:
        remedy = "Write it as provider/model, as `opencode models` lists them"
        raise OverseerError(f"OpenCode cannot use the model '{profile.model}'", remedy)
    wanted = profile.model_dump(include={"model", "thinking", "permissions"})
    verify = [shlex.join(argv) for argv in verify_commands(launch)]
    write_record(launch.run / "courier.json", wanted | {"resume": launch.resume, "verify": verify, "git": GIT_AT_EDIT})
    # With --session, OpenCode drops --prompt without a word. Without --prompt, it has no session to show.
    prompt = None if launch.resume else launch.prompt
    args = options(model=profile.model, session=launch.resume, prompt=prompt)
    if profile.permissions == "full":
        args.append("--auto")
    return Command([*args, *profile.args], _attach(launch), carries_prompt=bool(prompt))


def _attach(launch: Launch) -> dict[str, str]:
    """The variable that adds our plugin and guide. OpenCode joins these two lists across all its settings."""
    ours = {"plugin": [Path(__file__).with_suffix(".mjs").as_uri()], "instructions": [str(launch.instructions)]}
    if not launch.env.get(_FILE):
        write_whole(launch.run / "opencode.json", json.dumps(ours))
        return {_FILE: str(launch.run / "opencode.json")}
    try:
        theirs = json.loads(launch.env.get(_CONTENT) or "{}")
        return {_CONTENT: json.dumps(theirs | {key: theirs.get(key, []) + ours[key] for key in ours})}
    except (ValueError, TypeError, AttributeError):
        cause = f"{_FILE} is set and {_CONTENT} is not a plain JSON object, so neither can take Overseer's plugin"
        raise OverseerError(cause, f"Unset one, or write {_CONTENT} without comments and trailing commas") from None


def dialog(screen: str) -> str | None:
    title = "Connect a provider"
    return title if title in screen else None


def will_ask_trust(folder: Path, env: Mapping[str, str], worktrees: Path | None = None) -> bool:
    return False
