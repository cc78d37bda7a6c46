"""The job that waits for a secret, runs one command with it, and masks the value in the log."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.cases import read_case, with_secret_run
from lab.cases.files import hold_cases, update_case
from lab.cases.secret_runs import State, secret_dir
from lab.errors import OverseerError
from lab.system.files import MIB, read_record, write_record

MASK = b"***"


def masked(chunks: Iterable[bytes], value: bytes) -> Iterator[bytes]:
    """Yield `chunks` with each line of `value` replaced by MASK, even where one spans two chunks."""
    lines = sorted(filter(None, map(bytes.strip, value.splitlines())), key=len, reverse=True)
    pattern, buffer = re.compile(b"|".join(map(re.escape, lines))), b""
    for chunk in chunks:
        buffer += chunk
        cut = max(0, len(buffer) - len(lines[0]) + 1)  # From here on, a match could still begin or grow.
        cut = max([cut, *(match.end() for match in pattern.finditer(buffer) if match.start() < cut)])
        yield pattern.sub(MASK, buffer[:cut])
        buffer = buffer[cut:]
    yield pattern.sub(MASK, buffer)


def _withdrawn(folder: Path, order: Mapping[str, Any]) -> bool:
    if (folder / "outcome.json").exists() or _deleted(order["case"]):
        return True
    with suppress(OverseerError, OSError):  # An editor may be halfway through saving it.
        return read_case(order["case"]).closed
    return False


def _deleted(path: str) -> bool:
    """Whether the file is gone. It checks twice, since some editors move a file away for a moment as they save."""
    if not os.path.exists(path):
        time.sleep(0.5)
    return not os.path.exists(path)


def _receive(folder: Path, order: Mapping[str, Any]) -> list[str] | None:
    """Wait for a [ticket, value] on the pipe. Return None on a timeout, or if the case is withdrawn."""
    deadline, partial = time.monotonic() + order["patience"], b""
    with open(folder / "pipe", "r+b", buffering=0) as pipe:  # Also open for writing, so reads never see EOF.
        while time.monotonic() < deadline and not _withdrawn(folder, order):
            if select.select([pipe], [], [], 1)[0]:
                *lines, partial = (partial + pipe.read(MIB)).split(b"\n")
                for line in lines:
                    with suppress(ValueError):
                        return list(json.loads(line))
    return None


def _output(process: "subprocess.Popen[bytes]", deadline: float) -> Iterator[bytes]:
    """Yield the command's output until it exits or times out. A child that it leaves may keep the pipe open."""
    assert process.stdout
    pipe, ended = process.stdout.fileno(), False
    while not ended:
        ended = process.poll() is not None or time.monotonic() > deadline
        if select.select([pipe], [], [], 0 if ended else 0.1)[0]:
            chunk = os.read(pipe, MIB)
            if not chunk:
                return
            yield chunk


def _run(order: Mapping[str, Any], value: str) -> tuple[State, str]:
    env, deadline = os.environ | {order["variable"]: value}, time.monotonic() + order["timeout"]
    try:
        process = subprocess.Popen(
            order["command"],
            cwd=order["cwd"],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
    except OSError as error:
        return "never_started", f"The command could not start: {error.strerror}."
    for chunk in masked(_output(process, deadline), os.fsencode(value)):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
    try:
        status = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return "unknown", f"The command was ended after {order['timeout']:g} s."
    if status < 0:
        return "unknown", f"The command was ended by signal {-status}."
    return "failed" if status else "passed", f"The command exited with status {status}."


def main(root: Path, case_id: str) -> None:
    folder = secret_dir(root, case_id)
    with hold_cases(root):  # The asker holds this lock until the case is written.
        order = read_record(folder / "order.json")
    assert order
    received = _receive(folder, order)
    with hold_cases(root):  # Under the lock, a cancel either came before the start or is refused.
        if withdrawn := _withdrawn(folder, order):
            received = None
        if received:
            write_record(folder / "started.json", {"ticket": received[0]}, durable=True)
    if received:
        state, detail = _run(order, received[1])
    else:
        state, detail = "never_started", "The case was closed." if withdrawn else "No value came in time."
    if not (folder / "outcome.json").exists():
        write_record(folder / "outcome.json", {"state": state, "detail": detail}, durable=True)
    with hold_cases(root), suppress(OverseerError, OSError):  # A copy for readers: outcome.json decides.
        case = with_secret_run(root, read_case(order["case"]))
        update_case(case, {"status": case.status, "result": case.result, "answered": bool(received)})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
