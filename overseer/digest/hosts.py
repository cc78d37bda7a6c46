"""Adding each host's digest to the lab's."""

import operator
from collections.abc import Mapping
from dataclasses import astuple, replace

from lab.errors import OverseerError
from lab.remote_roots import remote_root
from lab.usage import Total
from overseer.digest.model import Digest, Entry


def with_hosts(digest: Digest, by_host: Mapping[str, Digest | OverseerError]) -> Digest:
    for host, theirs in by_host.items():
        digest = _without(digest, host, theirs) if isinstance(theirs, OverseerError) else _joined(digest, host, theirs)
    return digest


def _without(digest: Digest, host: str, error: OverseerError) -> Digest:
    name = digest.root.name
    need = Entry(
        project=name,
        root=digest.root,
        task=None,
        name=name,
        title="",
        reason=str(error),
        at=None,
        kind="host_down",
        command="overseer doctor",
    )
    problem = f"The projects on {host} are left out, and so is their cost."
    return replace(digest, needs=(*digest.needs, need), problems=(*digest.problems, problem))


def _joined(ours: Digest, host: str, theirs: Digest) -> Digest:
    from observe.mirrors.mirror import command_in_lab

    def in_lab(entry: Entry) -> Entry:
        command = entry.command and command_in_lab(entry.project, entry.command, in_project=False)
        url = entry.url if str(entry.url).startswith(("https://", "http://")) else None
        return replace(entry, root=remote_root(host, entry.root), command=command, url=url)

    def both(section: str) -> list[Entry]:
        of_projects = (each for each in getattr(theirs, section) if each.root != theirs.root)  # Not of the satellite.
        return [*getattr(ours, section), *map(in_lab, of_projects)]

    own, other = dict(ours.cost_by_model), dict(theirs.cost_by_model)
    return replace(
        ours.with_sections(both),
        cost=_sum(ours.cost, theirs.cost),
        cost_by_task=ours.cost_by_task + theirs.cost_by_task,
        cost_by_model=tuple((name, _sum(own.get(name, Total()), other.get(name, Total()))) for name in own | other),
        timeline=ours.timeline + theirs.timeline,
        problems=ours.problems + theirs.problems,
        unpushed=ours.unpushed + theirs.unpushed,
        flakes=ours.flakes + theirs.flakes,
    )


def _sum(one: Total, other: Total) -> Total:
    return Total(*map(operator.add, astuple(one), astuple(other)))
