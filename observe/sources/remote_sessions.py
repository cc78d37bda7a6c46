"""A lab's `session:` rows for its remote projects, and a `host:` row for each link that is down."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lab.text import one_line
from lab.topology import Project
from observe.mirrors.mirror import Mirror, read_mirrors, why_down
from observe.rows import Row, make_row, revision
from observe.sources._local import SESSIONS


def remote_rows(lab: Path, projects: Sequence[Project]) -> list[Row]:
    mirrors = read_mirrors(lab, list({str(project.host) for project in projects}))
    rows = [session_row(project, mirrors[str(project.host)]) for project in projects]
    for host, mirror in mirrors.items():
        if mirror.state == "down":
            facts = {"host": host, "status": "down", "cause": mirror.cause}
            rows.append(
                make_row(f"host:{host}", SESSIONS, why_down(host, mirror), facts, meaning=mirror.since, open=True)
            )
    return rows


def session_row(project: Project, mirror: Mirror) -> Row:
    """While the link is down the row says `unknown` but keeps its revision: an outage is one wake, for the host."""
    pushed, key = mirror.projects.get(project.id), f"session:{project.id}"
    last = pushed.session if pushed else None
    facts = {"root": None, "reports": [], **(last.facts if last else {}), "project": project.id, "host": project.host}
    if last and mirror.state == "up":
        return Row(key, revision(last.revision), SESSIONS, one_line(last.summary, 200), facts, last.open)
    detail = f"the link to {project.host} is down" if mirror.state != "up" else "it cannot be read"
    unknown = make_row(
        key, SESSIONS, f"{project.id}: unknown: {detail}", facts | {"status": "unknown", "detail": detail}
    )
    return replace(unknown, revision=revision(last.revision), open=last.open) if last else unknown
