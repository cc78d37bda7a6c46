"""How a plan's home reads its parts. `overseer.plans.orders` has the other direction.

Of a part on a host, the home keeps the last order that the host confirmed and the last report that it pushed.
So reading a plan never waits for a link.
"""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lab import membership
from lab.errors import OverseerError
from lab.plans.parts import Order, Report, load_order, load_report
from lab.remote_roots import host_of, hosts_dir, mirrors_dir, remote_root
from lab.roots import is_lab
from lab.state.schema import store_dir
from lab.system.records import load_record, save_record
from lab.topology import load_topology, whole_topology


class Heard(NamedTuple):
    order: Order | None
    """The last one that the part took."""
    report: Report | None
    watches: tuple[Path, ...]
    """The folders in which those change."""
    cut_off: str = ""
    """Its host, while the link to that is down."""


def project_ids(home: Path) -> list[str]:
    """The names that a plan's tasks may give as their project; none outside a lab."""
    return [project.id for project in whole_topology(home)] if is_lab(home) else []


def part_root(home: Path, project: str) -> Path:
    """`HOST:PATH` for a project on a host. A local one that has since been taken off the lab's list is still found."""
    if not project:
        return home
    listed = next((each for each in whole_topology(home) if each.id == project), None)
    if listed and listed.root and not listed.problem:
        return listed.root
    known = next((root for root, name in membership.members(home).items() if name == project), None)
    if known and known.is_dir():
        return known
    raise OverseerError(listed.problem if listed and listed.problem else f"the lab lists no project '{project}'")


def local_roots(home: Path, projects: list[str]) -> dict[str, Path]:
    """Return the roots of those of `projects` that are on this machine and can be read."""
    listed = load_topology(home) if projects else ()
    return {x.id: x.root for x in listed if x.id in projects and x.root and not x.problem}


def hear(home: Path, project: str, plan: str) -> Heard:
    folder = kept_dir(home, project, plan)
    try:
        root = part_root(home, project)
    except OverseerError:
        if not folder.exists():
            raise
        return _kept(folder)  # Its host has been taken off the list.
    host = host_of(root)
    if not host:
        return Heard(load_order(root, plan), load_report(root, plan), (store_dir(root),))
    from lab.hosts.client import link_is_down

    return _kept(folder)._replace(watches=(folder, mirrors_dir(home)), cut_off=host * link_is_down(home, host))


def kept_dir(home: Path, project: str, plan: str) -> Path:
    return hosts_dir(home) / "parts" / plan / hashlib.sha256(project.encode(errors="replace")).hexdigest()[:16]


def _kept(folder: Path) -> Heard:
    return Heard(load_record(folder / "order.json", Order), load_record(folder / "report.json", Report), ())


def keep_report(home: Path, host: str, project: str, plan: str, report: Report) -> None:
    """Store what a host has pushed. It speaks for its own project alone, and its paths get its name."""

    def there(path: str) -> str:
        return path and str(remote_root(host, path))

    commits = (report.head, report.fork, *(each.commit for each in report.members))
    if not all(re.fullmatch(r"[0-9a-f]{0,64}", commit) for commit in commits):
        raise ValueError("a commit is not an id")
    members = tuple(replace(each, project=project, checkout=there(each.checkout)) for each in report.members)
    report = replace(report, members=members, checkout=there(report.checkout))
    save_record(kept_dir(home, project, plan) / "report.json", report)
