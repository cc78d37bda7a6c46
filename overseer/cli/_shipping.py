"""What `publish`, `merge` and `ship` share."""

import sys

from lab.text import short_hashes
from overseer.cli._output import current_root, print_result
from overseer.cli._target import Target
from overseer.shipping.results import Result


def print_shipping(report: Result, output: str, wait: bool = True, target: Target | None = None) -> None:
    target = target or Target(current_root())
    report = target.qualified(report)
    lines = [short_hashes(report.message), report.url if report.status == "published" else None]
    print_result(
        target.document(report), "\n".join(filter(None, (*lines, report.next and f"Next: {report.next}"))), output
    )
    sys.exit(report.status in ("blocked", "rework") or (wait and report.status == "waiting"))
