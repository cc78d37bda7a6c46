"""The detached process that runs `verify` on a candidate and, for its test counts, on the base if that is not known."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lab.errors import OverseerError, describe
from lab.jobs.runner import Failure, Runner, serve
from lab.system.files import locked
from lab.text import one_line
from lab.verifying.checkout import Checkout
from lab.verifying.counts import counts_in
from lab.verifying.results import Result, load_result, save_result
from lab.verifying.slots import slot_at


def perform(runner: Runner) -> Failure:
    order, root = runner.order, runner.root
    failure, result = _verify(runner, order["commit"], runner.folder / "log")
    with suppress(OverseerError, OSError):  # The job's own result matters more.
        if result:
            save_result(root, order["check"], result)
        if result and result.passed and result.tests:
            with locked(Path(order["slot"]).with_name("base.lock"), order["timeout"]):
                if not load_result(root, order["base_check"]):
                    _, on_base = _verify(runner, order["base"], runner.folder / "base.log")
                    save_result(root, order["base_check"], on_base or Result(False, None, ""))
    return failure


def _verify(runner: Runner, commit: str, path: Path) -> tuple[Failure, Result | None]:
    """Return how it ended, and what that says of the tree, if anything."""
    order: Mapping[str, Any] = runner.order
    slot = slot_at(Path(order["slot"]), runner.root)
    checkout = Checkout(runner.root, slot, commit, order["refs"], order["copy"], order["setup"], order["guard"])
    with runner.logging(path) as log:
        try:
            kept = checkout.prepare(keep=True)
            failure = _attempt(runner, checkout, log, kept)
            if failure.cause and kept and order["setup"] and not failure.cut_short:
                os.write(log, b"[It is tried once more, after a new setup.]\n")
                failure = _attempt(runner, checkout, log, checkout.prepare(keep=False))
        except (OverseerError, OSError) as error:
            failure = Failure(
                f"its clean checkout could not be made: {describe(error)}".rstrip("."), never_started=True
            )
    if failure.never_started or failure.cut_short:
        return failure, None
    _, began, output = path.read_text(errors="replace").rpartition(f"$ {shlex.join(order['commands'][0])}\n")
    return failure, Result(not failure.cause, counts_in(output) if began else None, str(path))


def _attempt(runner: Runner, checkout: Checkout, log: int, is_set_up: bool) -> Failure:
    if not is_set_up:
        failure = runner.run_all(checkout.setup, log, then_end_all=True)
        if failure.cause:
            return failure
        if changed := checkout.note_setup():
            return _rewrote("setup", changed)
    failure = runner.run_all(runner.order["commands"], log, then_end_all=True)
    changed = [] if failure.cause else checkout.changed_files()
    return _rewrote("verify", changed) if changed else failure


def _rewrote(what: str, files: Sequence[str]) -> Failure:
    return Failure(f"`{what}` changed tracked files, so commit what it writes: {one_line(', '.join(files), 300)}")


if __name__ == "__main__":
    serve(Path(sys.argv[1]), list(map(int, sys.argv[2:])), perform)
