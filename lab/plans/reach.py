"""How a plan's home reads its parts. `overseer.plans.orders` has the other direction."""

from pathlib import Path
from typing import NamedTuple

from lab import membership
from lab.errors import OverseerError
from lab.plans.parts import Order, Report, load_order, load_report, part_dir
from lab.roots import is_lab
from lab.topology import load_topology


class Heard(NamedTuple):
    order: Order | None
    """The last one that the part took."""
    report: Report | None
    watch: Path
    """The folder in which those change."""


def project_ids(home: Path) -> list[str]:
    """The names that a plan's tasks may give as their project; none outside a lab."""
    return [project.id for project in load_topology(home)] if is_lab(home) else []


def part_root(home: Path, project: str) -> Path:
    """A project that has since been taken off the lab's list is still found."""
    if not project:
        return home
    listed = next((each for each in load_topology(home) if each.id == project), None)
    if listed and listed.root and not listed.problem:
        return listed.root
    known = next((root for root, name in membership.members(home).items() if name == project), None)
    if known and known.is_dir():
        return known
    raise OverseerError(listed.problem if listed and listed.problem else f"the lab lists no project '{project}'")


def local_roots(home: Path, projects: list[str]) -> dict[str, Path]:
    """Those of these projects that are on this machine, and can be read."""
    listed = load_topology(home) if projects else ()
    return {x.id: x.root for x in listed if x.id in projects and x.root and x.root.is_absolute() and not x.problem}


def hear(home: Path, project: str, plan: str) -> Heard:
    root = part_root(home, project)
    return Heard(load_order(root, plan), load_report(root, plan), part_dir(root, plan))
