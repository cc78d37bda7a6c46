"""The detached process that runs `verify` on a candidate and, to compare, on the base if that is not known."""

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
from lab.verifying.results import Result, load_result, note_red_base, save_result
from lab.verifying.slots import slot_at


def perform(runner: Runner) -> Failure:
    order, root = runner.order, runner.root
    failure, result = _verify(runner, order["commit"], runner.folder / "log")
    with suppress(OverseerError, OSError):  # The job's own result matters more.
        if result:
            save_result(root, order["check"], result)
        if result and (result.tests or not result.passed):
            base = _on_base(runner, afresh=order["again"] and not result.passed)
            if base.is_red and not result.passed:
                note_red_base(runner.folder, order["base"], base)
    return failure


def _on_base(runner: Runner, afresh: bool) -> Result:
    """`afresh` does not take a red result from memory."""
    order = runner.order
    with locked(Path(order["slot"]).with_name("base.lock"), 2 * order["timeout"]):
        known = load_result(runner.root, order["base_check"])
        if known and (known.passed or not afresh):
            return known
        result = _verify(runner, order["base"], runner.folder / "base.log")[1] or Result(False, None, "")
        save_result(runner.root, order["base_check"], result)
    return result


def _verify(runner: Runner, commit: str, path: Path) -> tuple[Failure, Result | None]:
    """Return how it ended, and what that says of the tree, if anything."""
    order: Mapping[str, Any] = runner.order
    slot = slot_at(Path(order["slot"]), runner.root)
    checkout = Checkout(runner.root, slot, commit, order["refs"], order["copy"], order["setup"], order["guard"])
    with runner.logging(path) as log:
        try:
            kept = checkout.prepare(keep=True)
            failure = _attempt(runner, checkout, log, kept)
            if failure.cause and not (failure.timed_out or (failure.never_started and not kept)):
                os.write(log, b"[It is tried once more%s.]\n" % (b", after a new setup" * bool(order["setup"])))
                first, failure = failure, _attempt(runner, checkout, log, checkout.prepare(keep=False))
                failure = failure._replace(flaky=not (failure.cause or first.killed or first.never_started))
        except (OverseerError, OSError) as error:
            failure = Failure(
                f"its clean checkout could not be made: {describe(error)}".rstrip("."), never_started=True
            )
    if failure.never_started or failure.killed:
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
