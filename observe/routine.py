"""Which rows the autopilot deals with, so that they do not wake the overseer."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.plans import part_task
from lab.work import Work, load_work
from lab.work.errands import load_errand
from lab.work.handovers import has_tasks_or_plans, live_handovers, may_dispatch, open_plan_ids
from observe.reading import Reading
from observe.rows import Row, revision

_JUST_ENDED = 600  # Seconds for which the last changes to a task that has ended still count as the autopilot's.
_PULL_ROWS = ("pr", "pr-activity", "pr-checks")


def marked(root: Path, reading: Reading, dispatching: bool = False) -> Reading:
    """Return `reading` with `routine` set on each row of a handed-over task that calls for no judgement.

    `dispatching` says that `work.dispatch` is `auto`, which makes most pending tasks the autopilot's.
    """
    reading = _with_labs_checkouts(root, reading)
    if not (dispatching or _has_handovers(root)):
        return reading
    if reading.finished:
        read = reading.finished.rows
        finished = replace(reading.finished, rows=lambda keys: marked(root, Reading(read(keys)), dispatching).rows)
        reading = replace(reading, finished=finished)
    if not reading.rows:
        return reading
    since = time.time() - _JUST_ENDED
    try:
        recent = [each for each in live_handovers(root) if each.state == "open" or (each.ended_at or 0) > since]
        plans = open_plan_ids(root)
        works = filter(None, [load_work(root, each.task) for each in recent])
    except (OverseerError, OSError):  # The `work` source reports it, and a needless wake is the only cost.
        return reading
    driven = {each.task.lower(): each.state == "open" for each in recent}
    driven |= dict.fromkeys(map(part_task, plans), True)
    owners = {key: work.task for work in works for key in _keys_of(work)}

    def is_routine(row: Row) -> bool:
        kind, _, name = row.key.partition(":")
        if kind == "plan":
            return row.routine
        if row.key == "queue":  # Its ups and downs matter to an overseer that has work of its own to launch.
            return (dispatching or any(driven.values())) and not (row.open or row.facts["handoffs"])
        task = name if kind in ("task", "overseer-task") else owners.get(row.key) or row.facts.get("task") or ""
        if task.lower() in driven:
            return not _needs_judgement(kind, row) if driven[task.lower()] else not row.open
        pending = kind == "task" and row.facts["status"] == "pending"
        if pending and row.facts.get("plan"):  # It is handed over in a moment.
            return True
        return (
            dispatching and pending and not row.facts.get("unapproved") and may_dispatch(root, name, row.facts["path"])
        )

    return replace(reading, rows=[replace(row, routine=True) if is_routine(row) else row for row in reading.rows])


def _has_handovers(root: Path) -> bool:
    with suppress(OverseerError, OSError):  # The `work` source reports it.
        return has_tasks_or_plans(root)
    return False


def _with_labs_checkouts(root: Path, reading: Reading) -> Reading:
    """Mark as routine this project's throwaway checkouts for the lab's errands, such as its planner."""

    def is_one(row: Row) -> bool:
        if not row.key.startswith("worktree:") or row.facts["branch"] or row.facts["main"]:
            return False
        try:
            lab = membership.lab_of(root)
            return bool(lab and load_errand(lab, Path(row.facts["path"]).parent.name))
        except (OverseerError, OSError):
            return False

    if not any(map(is_one, reading.rows)):
        return reading
    return replace(reading, rows=[replace(row, routine=True) if is_one(row) else row for row in reading.rows])


def _needs_judgement(kind: str, row: Row) -> bool:
    facts = row.facts
    if kind == "hitl":  # A question, until it has an answer.
        return row.open and facts["type"] != "report" and bool(facts["asked_by"]) and not facts["answer"]
    if kind == "pr":
        return bool(facts["state"] == "closed")
    return kind == "assignment" and facts["waits_for"] == "overseer"


def _keys_of(work: Work) -> list[str]:
    pull = work.shipment.pull
    pulls = [f"{kind}:{pull.server}/{pull.repo}#{pull.number}" for kind in _PULL_ROWS] if pull and pull.number else []
    return [f"worktree:{work.worktree}", f"worktree:{work.ship_checkout}", *pulls]


def seen_of_pull(root: Path, work: Work) -> str:
    """Return a digest of what the eyes last saw of the task's pull request. It changes when that does."""
    from observe.ledger.snapshot import latest

    snapshot, keys = latest(root), _keys_of(work)[1:]
    readings = snapshot.readings.items() if snapshot else ()
    rows = (row for name, reading in readings if name.startswith("remote:") for row in reading.rows)
    return revision(sorted(row.revision + row.facts.get("merge_hint", "") for row in rows if row.key in keys))
