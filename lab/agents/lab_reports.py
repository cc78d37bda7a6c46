"""Reports from a project's overseer to the lab's, which reads them in the project's `session:` row."""

import hashlib
from pathlib import Path
from typing import Any

from lab import runs
from lab.system.files import read_record, write_record
from lab.text import utc_time

KEPT = 20


def read_reports(root: Path) -> list[dict[str, Any]]:
    """Return the project's kept reports, oldest first."""
    record = read_record(runs.seat_dir(root) / "reports.json")
    return list(record["reports"]) if record else []


def add_report(root: Path, result: str | None, summary: str) -> dict[str, Any]:
    """Store a report and return it. Repeating the last one, as after a kill, adds nothing."""
    with runs.hold_seat(root):
        reports = read_reports(root)
        last = reports[-1] if reports else None
        if last and (last["result"], last["summary"]) == (result, summary):
            return last
        name = hashlib.sha256(ascii((last and last["id"], result, summary)).encode()).hexdigest()[:8]
        at = utc_time()
        reports.append({"id": name, "at": at, "result": result, "summary": summary})
        write_record(runs.seat_dir(root) / "reports.json", {"reports": reports[-KEPT:]}, durable=True)
        return reports[-1]
