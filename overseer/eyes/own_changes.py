"""Acknowledge for an overseer the rows that its own command revised, so that they neither wake it nor stay pending.

A command takes a row through several revisions, some of which the eyes record. So the rows are compared before and
after it, and a change counts as its own only if it is of a kind that the command makes.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.runs import Run
from observe.ledger.database import ledger_file
from observe.ledger.pending import is_known
from observe.ledger.rows import GONE
from observe.observation import list_sources, read_source
from observe.rows import Row
from observe.threads import run_loop
from overseer.eyes import acks

Rows = Mapping[str, Row]


@contextmanager
def acknowledging(run: Run, tasks: Collection[str]) -> Iterator[None]:
    """Wrap a command of the overseer `run`. By the block's end, `tasks` holds the ids of the tasks that it acted on."""
    before = run_loop(_local_rows(run.root)) if ledger_file(run.root).exists() else None
    yield
    after = None if before is None else run_loop(_local_rows(run.root))
    if before is None or after is None:
        return

    for key in sorted(before.keys() | after.keys()):
        revision = after[key].revision if key in after else GONE
        if key in before and before[key].revision == revision:
            continue
        with suppress(OverseerError, OSError):  # It has changed again already, and so is pending with good reason.
            over_known_row = is_side_effect(key, before, after, tasks) and is_known(run.root, run.id, before[key])
            if over_known_row or is_outcome(key, before, after, tasks):
                run_loop(acks.acknowledge(run.root, run.seat, [(key, revision)]))


def is_outcome(key: str, before: Rows, after: Rows, tasks: Collection[str]) -> bool:
    """Whether the row only repeats what the command reported on its task. One that asks for a next step does not."""
    row, kind = after.get(key) or before[key], key.partition(":")[0]
    if key == "queue" and key in before and key in after:
        return bool(tasks) and _has_work(before[key]) and not (row.facts["ready"] or row.facts["handoffs"])
    if kind == "worktree":
        ours = (each.facts.get("worktree") for each in (*before.values(), *after.values()) if _is_about(each, tasks))
        return (key in before) != (key in after) and row.facts["path"] in ours
    if kind == "hitl" and row.facts.get("kind") == "approval":  # `merge` may take an answer before its wake is sent.
        return key in after and _is_about(row, tasks) and row.facts["status"] == "applied"
    of_work = kind in ("assignment", "coworker", "shipment") or (kind == "hitl" and row.facts["type"] == "report")
    return of_work and _is_about(row, tasks) and not (key in after and row.open)


def is_side_effect(key: str, before: Rows, after: Rows, tasks: Collection[str]) -> bool:
    """Whether the command explains the change to a row that other tasks and people revise too."""
    if key not in before or key not in after:
        return False
    old, new = before[key].facts, after[key].facts
    if key == "queue":
        gained = set(new["ready"]) - set(old["ready"])
        return old["dispatch"] == new["dispatch"] and not _has_work(after[key]) and gained <= set(tasks)
    merged = {row.facts.get("commit") for row in after.values() if _is_about(row, tasks)} - {None}
    return key.startswith("worktree:") and new["head"] in merged and {**old, "head": new["head"]} == new


def _has_work(queue: Row) -> bool:
    """Whether the overseer is to launch something. Such a row stays pending, so that a successor would hear of it."""
    return queue.open or bool(queue.facts["handoffs"])


def _is_about(row: Row, tasks: Collection[str]) -> bool:
    return row.facts.get("task") in tasks


async def _local_rows(root: Path) -> dict[str, Row] | None:
    """Read the local rows by key. Return None if a source fails, since its rows would look as if they had gone."""
    readings = [await read_source(source) for source in list_sources(root)[1] if not source.remote]
    if any(reading.fault or reading.unknown for reading in readings):
        return None
    return {row.key: row for reading in readings for row in reading.rows}
