"""What `publish`, `merge` and `ship` share."""

import sys

from overseer.cli._output import print_result
from overseer.shipping import Result


def print_shipping(report: Result, output: str, wait: bool = True) -> None:
    lines = [report.message, report.url if report.status == "published" else None]
    print_result(report, "\n".join(filter(None, (*lines, report.next and f"Next: {report.next}"))), output)
    sys.exit(report.status in ("blocked", "rework") or (wait and report.status == "waiting"))
