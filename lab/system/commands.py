"""Running another program under a deadline that also holds for all that it starts."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError

_MARK = "OVERSEER_CALL"


def run_command(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    input: str | bytes | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    """Like `subprocess.run`, but a timeout ends the program's children too, even those that it has let go of.

    Unless `options` say otherwise, output is captured and the program reads nothing but `input`. The children are
    found by a variable, because in a process group of its own the program would get no Ctrl-C and no terminal.
    """
    mark = os.urandom(8).hex()
    stdin = subprocess.DEVNULL if input is None else subprocess.PIPE
    options = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(argv, env={**(os.environ if env is None else env), _MARK: mark}, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            from lab.system.processes import end_marked  # It loads psutil.

            with suppress(OverseerError):  # The timeout is what the caller must hear of.
                end_marked([] if process.poll() is not None else [process.pid], _MARK, mark)
            raise
        finally:
            process.kill()
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
