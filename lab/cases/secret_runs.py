"""The record of one command that waits for a secret. The value itself is never part of it.

Its folder holds `order.json`; `started.json`, written before the command starts; and `outcome.json`.
"""

import shlex
from pathlib import Path
from typing import Literal, NamedTuple

from lab.roots import state_dir
from lab.system.files import read_record

State = Literal["waiting", "running", "passed", "failed", "never_started", "unknown"]

_CLOSINGS = {
    "passed": ("applied", "success"),
    "failed": ("applied", "error"),
    "unknown": ("applied", "unknown"),
    "never_started": ("cancelled", "never-started"),
}


class SecretRun(NamedTuple):
    state: State
    """After `never_started` it is safe to ask again. After `unknown` the command may have done anything."""
    detail: str = ""
    command: tuple[str, ...] = ()
    cwd: str = ""
    log: Path | None = None

    @property
    def closing(self) -> tuple[str, str] | None:
        """The status and result to write to its case, or None until the command has ended."""
        return _CLOSINGS.get(self.state)

    @property
    def shown(self) -> str:
        """The command on one line, with every character of it visible."""
        return " ".join(shlex.quote(word) if word.isprintable() else f"${word!r}" for word in self.command)

    @property
    def facts(self) -> dict[str, object]:
        return self._asdict() | {"command": list(self.command), "log": self.log and str(self.log)}


def secret_dir(root: Path, case_id: str) -> Path:
    return state_dir(root) / "secrets" / case_id


def job_group(case_id: str) -> str:
    return f"secret-{case_id}"


def read_secret_run(root: Path, case_id: str) -> SecretRun:
    from lab import jobs  # Most roots never have a secret, and this loads psutil.

    folder = secret_dir(root, case_id)
    request = read_record(folder / "order.json")
    if not request:
        return SecretRun("unknown", "The record of its command is gone.")
    job = jobs.latest(root, job_group(case_id), "command")  # Asked first: a job writes its records before it ends.
    run = SecretRun("waiting", "", tuple(request["command"]), request["cwd"], job.log if job else None)
    started = (folder / "started.json").exists()
    if outcome := read_record(folder / "outcome.json"):
        return run._replace(**outcome)
    if job and job.status == "running":
        return run._replace(state="running") if started else run
    if started:
        return run._replace(state="unknown", detail="The command started, but the process that watched it died.")
    return run._replace(state="never_started", detail="The process that waited for the value died.")
