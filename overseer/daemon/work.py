"""What the daemon does in child processes. With no argument, this is the server that forks them."""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

from lab import logs
from lab.callers import as_autopilot
from lab.errors import OverseerError, describe
from lab.settings import load_settings
from lab.system.forks import serve
from overseer.autopilot.advancing import advance

_IDLE_SECONDS = 60


def _advance(root: Path) -> None:
    logs.log_to_file(root, "autopilot")
    with as_autopilot():
        advance(root)


def _take_in_issues(root: Path) -> None:
    from overseer.routines.intake import take_in

    with as_autopilot():
        failures = [each.message for each in take_in(load_settings(root), False) if each.status == "failed"]
    if failures:
        sys.exit(" ".join(failures))


def _revive(root: Path, run: str) -> None:
    from overseer.service import reviving

    report = reviving.revive(root, run)
    print(f"it runs again. {report.message}" if report.ready else report.message)


def _refresh(root: Path, run: str) -> None:
    from overseer.service import reviving

    reviving.refresh(root, run)


def _take_reply(root: Path) -> None:
    from overseer.notify.phone import take_reply

    print(take_reply(root, sys.stdin.buffer.read(1000).decode(errors="replace").strip()).message)


_WORK: dict[str, Callable[..., None]] = {
    "advance": _advance,
    "intake": _take_in_issues,
    "revive": _revive,
    "refresh": _refresh,
    "reply": _take_reply,
}


def _do_work() -> None:
    name, *arguments = sys.argv[1:]
    try:
        _WORK[name](Path.cwd(), *arguments)
    except (OverseerError, OSError) as error:
        sys.exit(describe(error))
    except Exception as error:
        sys.exit(logs.report_bug(error, f"the eyes' {name}")[0])


if __name__ == "__main__":
    gc.set_threshold(100_000)
    if sys.argv[1:]:
        _do_work()
    else:
        serve(_do_work, _IDLE_SECONDS)
