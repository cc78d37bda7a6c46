"""Needs for state that is lost: damaged records, and agents that outlive their records, as after `git clean -xdf`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lab import runs
from lab.repair import set_aside_records
from lab.runs.process_table import LiveAgent
from lab.system.stamps import modified_at
from observe.model import Agent, Need, Place, ProjectStatus, oldest_first

UNRECORDED = "unrecorded"


def of_records(place: Place) -> Iterator[Need]:
    for path in set_aside_records(place.root):
        summary = f"a damaged record was set aside as {path}"
        yield place.need("degraded", str(path), modified_at(path), summary, "overseer doctor")


def with_unrecorded_agents(status: ProjectStatus, live: Sequence[LiveAgent]) -> ProjectStatus:
    """Add those of the `live` agents that are this root's and have no record."""
    if not status.root:
        return status
    lost = sorted(runs.unrecorded(status.root, live), key=lambda agent: agent.seat)
    if not lost:
        return status
    summary = (
        f"Overseer's state was deleted while these agents run: {', '.join(agent.seat for agent in lost)}. "
        "Nothing wakes them or takes their reports, so stop them and start again"
    )
    need = Place(status.id, status.root, None).need(UNRECORDED, "", None, summary, "overseer stop --all")
    status = replace(status, needs=oldest_first([*status.needs, need]))
    for each in lost:
        if each.seat == runs.OVERSEER and not (status.agent and status.agent.live):
            overseer = Agent(each.seat, "unknown", detail="its record was deleted", server=each.server, pane=each.pane)
            status = replace(status, agent=overseer)
    return status
