"""Build an agent's environment: the caller's, without what virtualenvs and parent agents injected."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from lab.system.git import REPOSITORY_VARIABLES
from lab.system.installation import shim_dir

_INJECTIONS = re.compile(
    r"VIRTUAL_ENV(_PROMPT)?|PYTHON(PATH|HOME)|BUNDLER?_.*|RUBY(OPT|LIB)"
    r"|OVERSEER_(RUN|JOB|BROKERED|CALL|CARRIED|SHADOWED)"
    # What agents give their own children. Those that a user sets, such as CLAUDE_CODE_USE_BEDROCK, stay.
    r"|AI_AGENT|PI_(SESSION_.*|CODING_AGENT|PROVIDER|MODEL|REASONING_LEVEL)|CLAUDECODE"
    r"|CLAUDE_(PID|EFFORT|PROJECT_DIR|ENV_FILE)|CLAUDE_CODE_(SESSION_(ID|ATTENDED)|CHILD_.*|STARTER_.*|PERSONS_.*)"
    r"|CLAUDE_CODE_(ENTRYPOINT|EXECPATH|MESSAGING_.*|SSE_PORT|SIMPLE|SAFE_MODE)"
    r"|CODEX_(THREAD_ID|SESSION_ID|CI|SANDBOX.*)|OPENCODE(_PID)?"
)
# Names that a person may set too, so they go only with these values, and only under Claude Code.
_SET_BY_CLAUDE = {
    ("GIT_EDITOR", "true"),
    ("COREPACK_ENABLE_AUTO_PIN", "0"),
    ("NoDefaultCurrentDirectoryInExePath", "1"),
}


def caller_environment() -> dict[str, str]:
    """Return this process's environment without what Overseer, a parent agent or a virtualenv added to it."""
    env = dict(os.environ)
    if "CLAUDECODE" in env:
        env = dict(item for item in env.items() if item not in _SET_BY_CLAUDE)
    for name, before in json.loads(env.get("OVERSEER_SHADOWED", "{}")).items():
        if before is None:
            env.pop(name, None)
        else:
            env[name] = before
    venvs = {env.get("VIRTUAL_ENV"), sys.prefix if sys.prefix != sys.base_prefix else None}
    hidden = {os.path.realpath(f"{venv}/bin") for venv in venvs if venv}
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    env["PATH"] = os.pathsep.join(folder for folder in folders if os.path.realpath(folder) not in hidden)
    return {
        name: value
        for name, value in env.items()
        if name not in REPOSITORY_VARIABLES and not _INJECTIONS.fullmatch(name)
    }


def agent_environment(
    caller: Mapping[str, str], added: Mapping[str, str], run: Path, secrets: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Add one run's variables to `caller`. OVERSEER_SHADOWED lets `caller_environment` undo that.

    What `secrets` replace is not kept, so that an agent with its own token cannot read the caller's.
    """
    added = {**added, "PATH": f"{shim_dir()}{os.pathsep}{added.get('PATH', caller['PATH'])}"}
    shadowed = {name: caller.get(name) for name in added} | dict.fromkeys(secrets or ())
    ours = {"OVERSEER_RUN": str(run), "OVERSEER_SHADOWED": json.dumps(shadowed)}
    return {**caller, **added, **(secrets or {}), **ours}
