"""The environment that an agent gets: the caller's, less what other runtimes put into it."""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from lab.git import REPOSITORY_VARIABLES
from lab.installation import shim_dir

_INJECTIONS = re.compile(
    r"VIRTUAL_ENV(_PROMPT)?|PYTHON(PATH|HOME)|BUNDLER?_.*|RUBY(OPT|LIB)"
    r"|OVERSEER_(RUN|JOB|SHADOWED)"
    # What agents give their own children. Those that a user sets, such as CLAUDE_CODE_USE_BEDROCK, stay.
    r"|AI_AGENT|PI_(SESSION_.*|CODING_AGENT|PROVIDER|MODEL|REASONING_LEVEL)|CLAUDECODE|CLAUDE_(PID|EFFORT)"
    r"|CLAUDE_CODE_(SESSION_ID|CHILD_SESSION|ENTRYPOINT|MESSAGING_.*|SSE_PORT|SIMPLE|SAFE_MODE)"
    r"|CODEX_(THREAD_ID|SESSION_ID|CI|SANDBOX.*)|OPENCODE(_PID)?"
)


def caller_environment() -> dict[str, str]:
    """This process's environment as the person who began the chain of agents would know it."""
    env = dict(os.environ)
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
    """`caller` with what one run adds. OVERSEER_SHADOWED lets `caller_environment` undo that again.

    What `secrets` replace is not kept, so that an agent with its own token cannot read the caller's.
    """
    added = {**added, "PATH": f"{shim_dir()}{os.pathsep}{added.get('PATH', caller['PATH'])}"}
    shadowed = {name: caller.get(name) for name in added} | dict.fromkeys(secrets or ())
    ours = {"OVERSEER_RUN": str(run), "OVERSEER_SHADOWED": json.dumps(shadowed)}
    return {**caller, **added, **(secrets or {}), **ours}
