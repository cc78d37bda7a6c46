"""Run a command once with a secret that the Captain supplies. `keeper` is the process that waits for it."""

import errno
import json
import os
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from lab import jobs
from lab.cases import Case, with_secret_run
from lab.cases.files import case_path, hold_cases
from lab.cases.secret_runs import SecretRun, job_group, read_secret_run, secret_dir
from lab.errors import OverseerError
from lab.runs import refuse_sandbox
from lab.system.environment import caller_environment
from lab.system.files import locked, make_folders, read_record, write_record
from lab.system.installation import python_module
from lab.text import one_line
from observe.rows import revision
from overseer.questions import Asked, check_answerable, make_request, place_request, write_request
from overseer.questions.finding import find_case

MAX_VALUE = 16_384
PATIENCE = 7 * 24 * 3600
"""The seconds for which a command waits for its value."""
_HANDOVER_SECONDS = 60


def ask_secret(
    root: Path,
    title: str,
    variable: str,
    command: Sequence[str],
    cwd: Path,
    *,
    timeout: float = 3600,
    env: Mapping[str, str] | None = None,
    kind: str = "approval",
    questions: Sequence[str] = (),
    context: str = "",
    fields: Mapping[str, object] | None = None,
    dry_run: bool = False,
) -> Asked:
    """Open a case, and leave a job waiting to run `command` with the answer in `variable`.

    While that job waits or runs, the same request gives the same case. After its end it gives a new one, so a caller
    that must not repeat a command first looks at the `secret_run` of the cases that carry its `fields`.
    """
    if not dry_run:
        refuse_sandbox()
    _check_command(variable, command, cwd, caller_environment() | dict(env or {}))
    named = {**(fields or {}), "secret_variable": variable, "secret_order": revision([list(command), str(cwd)])}
    request = make_request(root, title, kind, questions, context, named)
    with nullcontext() if dry_run else hold_cases(root):
        case_id, earlier = place_request(root, request)
        if earlier:
            return Asked(earlier, False)
        if dry_run:
            planned = SecretRun("waiting", "", tuple(command), str(cwd))
            return Asked(write_request(root, case_id, request, True)._replace(secret_run=planned), True)
        folder = secret_dir(root, case_id)
        make_folders(folder.parent)
        folder.mkdir()
        os.mkfifo(folder / "pipe", 0o600)
        order = {"variable": variable, "command": list(command), "cwd": cwd, "timeout": timeout, "patience": PATIENCE}
        write_record(folder / "order.json", order | {"case": case_path(root, case_id, str(request["title"]))})
        # The job comes first, so that the case is never seen with nobody waiting.
        keeper = python_module("overseer.questions.keeper", str(root), case_id)
        jobs.start(root, job_group(case_id), "command", [keeper], root, PATIENCE + timeout + 600, env)
        return Asked(write_request(root, case_id, request, False), True)


def wait_for_command(root: Path, case: Case) -> Case:
    """Block until the case's command has ended or will never start, and return the updated case."""
    while not read_secret_run(root, case.id).closing:
        time.sleep(0.1)
    return with_secret_run(root, case)


def answer_secret(root: Path, name: str, value: str) -> Case:
    """Hand `value` to the waiting process. It returns once the command is starting with this value and no other.

    First show the Captain the case's `secret_run.shown` and `secret_run.cwd`.
    """
    case = find_case(root, name).case
    check_answerable(root, case)
    if not case.secret:
        raise OverseerError(f"{case.id} asks for no secret", "Answer it with text")
    if not value.strip() or "\0" in value or len(os.fsencode(value)) > MAX_VALUE:
        raise OverseerError(f"a secret is 1 to {MAX_VALUE:,} bytes, not blank and with no NUL", "Answer again")
    folder, ticket = secret_dir(root, case.id), os.urandom(8).hex()
    sent, deadline = False, time.monotonic() + _HANDOVER_SECONDS
    while read_secret_run(root, case.id).state == "waiting":
        if time.monotonic() > deadline:
            cause = "the waiting process does not respond" + (", but may yet use the value" if sent else "")
            raise OverseerError(cause, f"`overseer hitl cancel {case.id}` makes sure that it does not")
        sent = sent or _send(folder, ticket, value)
        time.sleep(0.02)
    case = with_secret_run(root, case)
    if (read_record(folder / "started.json") or {}).get("ticket") != ticket:
        check_answerable(root, case)  # Another answer won, or the wait ended: this says which.
    return case


def _send(folder: Path, ticket: str, value: str) -> bool:
    """Write the value to the keeper's pipe. Return False if the keeper has not opened it yet."""
    try:
        with locked(folder / "send.lock"), open(os.open(folder / "pipe", os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe:
            os.set_blocking(pipe.fileno(), True)
            # The leading newline ends any partial line left by a sender that was killed.
            pipe.write(f"\n{json.dumps([ticket, value])}\n".encode())
    except OSError as error:
        if error.errno not in (errno.ENXIO, errno.EPIPE):
            raise
        return False
    return True


def _check_command(variable: str, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
    """Refuse a command that cannot start, so that a one-time value is not wasted on it."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", variable):
        raise OverseerError("--secret takes the name of a variable, not its value", "Use letters, digits and '_'")
    if not command:
        raise OverseerError("a secret needs a command to go to", "Put one after `--`")
    if not shutil.which(cwd / command[0] if "/" in command[0] else command[0], path=env["PATH"]):
        raise OverseerError(f"'{one_line(command[0], 200)}' is not a program that can be run", "Check its name")
