"""Adding each host's digest to the lab's."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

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

    def named(entries: Iterable[Entry]) -> list[Entry]:
        return [
            replace(
                each,
                root=remote_root(host, each.root),
                command=each.command and command_in_lab(each.project, each.command, in_project=False),
                url=each.url if str(each.url).startswith(("https://", "http://")) else None,
            )
            for each in entries
            if each.root != theirs.root  # The satellite is no project.
        ]

    def by_time(*entries: Entry) -> tuple[Entry, ...]:
        return tuple(sorted(entries, key=lambda entry: entry.at or 0))

    lanes = (*ours.timeline, *theirs.timeline)
    return replace(
        ours,
        needs=tuple(sorted([*ours.needs, *named(theirs.needs)], key=lambda entry: entry.kind != "approval")),
        done=by_time(*ours.done, *named(theirs.done)),
        assumptions=by_time(*ours.assumptions, *named(theirs.assumptions)),
        running=tuple(sorted([*ours.running, *named(theirs.running)], key=lambda entry: entry.kind == "queued")),
        failed=(*ours.failed, *named(theirs.failed)),
        cost=Total(*(getattr(ours.cost, each.name) + getattr(theirs.cost, each.name) for each in fields(Total))),
        timeline=tuple(sorted(lanes, key=lambda lane: lane.spans[0].began if lane.spans else ours.since)),
        problems=(*ours.problems, *theirs.problems),
    )
