"""One root's status. A part that cannot be read becomes a need, and hides no other."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from lab import runs
from lab.cases import load_cases
from lab.errors import OverseerError, describe
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE, common_git_dir, is_git_top
from lab.settings import Settings, load_settings
from lab.settings.sections import Config
from lab.topology import load_topology
from lab.work import Work, all_work, capacity
from lab.worktrees import Worktree, linked_git_dirs, list_worktrees
from observe.eyes.database import peek
from observe.eyes.journal import HOUR
from observe.eyes.snapshot import Snapshot, latest
from observe.eyes.status import read_status as read_eyes
from observe.faults import fault_of
from observe.reading import Reading
from observe.sources import sessions, tasks
from observe.sources._local import GIT_DEADLINE, LocalSource, file_reading
from observe.status import agents, checkouts, needs
from observe.status.model import (
    Need,
    ProjectStatus,
    Pulls,
    PullStatus,
    TaskCounts,
    WorktreeStatus,
    agents_of,
    oldest_first,
)
from observe.status.needs import Place

Result = TypeVar("Result")

_TASKS = {False: "tasks", True: "overseer-tasks"}


def read_project(place: Place, quick: bool = False) -> ProjectStatus:
    """With `quick`, there is no `git status`, and tasks are as running eyes last read them."""
    root = place.root
    readings: dict[str, Reading] = {}
    found: list[Need] = []

    def attempt(part: str, read: Callable[[], Result]) -> Result | None:
        try:
            return read()
        except (OverseerError, OSError) as error:
            readings[part] = replace(readings.get(part, Reading()), fault=fault_of(error))
            return None

    told = []
    try:
        settings = load_settings(root)
    except (OverseerError, OSError) as error:
        settings = Settings(root, Config(), None, None, (), stand_in=True)
        found.append(needs.of_file(place, Path(getattr(error, "path", None) or root / SETTINGS_FILE), describe(error)))
        told.append(describe(error))

    eyes, snapshot = attempt("eyes", partial(read_eyes, root)), latest(root)
    running = bool(eyes and eyes.running)
    if snapshot and running:  # Of the sources that are not read here, only the eyes know.
        own = ("settings", "hitl", sessions.NAME, *(() if quick else _TASKS.values()))
        readings |= {name: reading for name, reading in snapshot.readings.items() if name not in own}
    for source in tasks.sources(root, settings):
        if source.name not in readings and isinstance(source, LocalSource):
            readings[source.name] = attempt(source.name, source.look) or readings[source.name]

    trees = attempt("worktrees", partial(_worktrees, root))
    if scan := attempt("hitl", partial(load_cases, root, trees or [])):
        readings["hitl"] = file_reading(root, "hitl", "hitl", [], scan.invalid, scan.unseen)
    cases = scan.items if scan else []
    records = attempt("assignments", partial(all_work, root))
    kept = [work for work in records or () if not work.pruned]
    read_work = partial(agents.work_status, settings, cases=cases)
    works = [attempt("assignments", partial(read_work, work, _task_status(work, readings))) for work in kept]
    agent = attempt("runs", partial(agents.overseer_of, root))
    wakes, changed_at = attempt("eyes", lambda: peek(root, _from_ledger, (0, dict[str, float]()))) or (None, {})
    pauses = attempt("pause", lambda: [capacity.pause_of(each) for each in {root: 0, place.lab or root: 0}]) or ()
    launches = [each.reserved_at for work in records or () for each in work.assignments if each.reserved_at]
    launched = max(launches, default=0) > time.time() - 24 * HOUR
    holds = attempt("limits", partial(capacity.refusals, settings)) if records and launched and not told else None

    counts, worktrees = _count_tasks(readings), None
    if not quick:
        counts = replace(counts, uncommitted=attempt("git", partial(checkouts.uncommitted_tasks, root)))
        if trees is not None:
            ours, config = {work.worktree: work for work in kept if work.branch}, settings.config.work
            base = config.base or next((tree.branch for tree in trees if tree.main), None)
            look = partial(checkouts.worktree_status, base=base, disposable=config.disposable)
            worktrees = tuple(
                attempt(f"worktree:{tree.path}", partial(look, tree, ours.get(tree.path)))
                or WorktreeStatus(tree.path, tree.branch, None, tree.locked, tree.missing, None, None)
                for tree in trees
                if not tree.main
            )

    known = tuple(filter(None, works))
    found += [*needs.of_cases(place, cases), *needs.of_readings(place, readings, changed_at)]
    found += needs.of_overseer(place, agent, eyes) if agent else ()
    found += [need for work in known for need in needs.of_work(place, work, eyes)]
    found += _of_topology(place) if place.lab == root else ()
    for hold in holds or ():
        if "work.max_launches_per_day" in hold:
            found.append(place.need("budget_spent", hold, max(launches), hold, "overseer config show"))
    if eyes:
        seen = [*readings.values(), *(snapshot.readings.values() if snapshot else ())]
        told += [reading.fault.error for reading in seen if reading.fault]
        found += needs.of_eyes(place, eyes, agents_of(agent, known), told)
    return ProjectStatus(
        id=place.name,
        root=root,
        agent=agent,
        paused=next((why for why in pauses if why is not None), None),
        holds=tuple(holds or ()),
        eyes=eyes,
        pending=eyes.pending if eyes and (running or snapshot) else None,
        wakes_last_hour=wakes,
        tasks=counts,
        work=None if records is None else known,
        worktrees=worktrees,
        pull_requests=_pulls(settings, snapshot, running),
        needs=oldest_first(found),
    )


def _worktrees(root: Path) -> list[Worktree]:
    """Most roots have no linked worktree, and that can be told without git."""
    return list_worktrees(root, GIT_DEADLINE) if is_git_top(root) and linked_git_dirs(common_git_dir(root)) else []


def _from_ledger(db: Connection) -> tuple[int, dict[str, float]]:
    """The overseer's confirmed wakes in the last hour, and since when each source has been degraded."""
    query = "SELECT count(*) FROM wakes WHERE seat = ? AND status = 'confirmed' AND at > ?"
    (wakes,) = db.execute(query, [runs.OVERSEER, time.time() - HOUR]).fetchone()
    return wakes, dict(db.execute("SELECT key, at FROM rows WHERE key GLOB 'source-health:*'").fetchall())


def _of_topology(place: Place) -> list[Need]:
    try:
        problems = {project.id: project.problem for project in load_topology(place.root) if project.problem}
    except (OverseerError, OSError) as error:
        problems = {"": describe(error)}
    return [needs.of_file(place, place.root / TOPOLOGY_FILE, problem, name) for name, problem in problems.items()]


def _task_status(work: Work, readings: Mapping[str, Reading]) -> str | None:
    reading = readings[_TASKS[work.private]]
    status = next((row.facts["status"] for row in reading.rows if row.facts.get("id") == work.task), None)
    return status or (None if reading.fault or reading.unknown else "archived")


def _count_tasks(readings: Mapping[str, Reading]) -> TaskCounts:
    reading = readings[_TASKS[False]]
    facts = [row.facts for row in reading.rows if row.key.startswith("task:")]
    pending = [each for each in facts if each["status"] == "pending"]
    return TaskCounts(
        by_status=dict(Counter(each["status"] for each in facts).most_common()),
        ready=sum(
            each["dependencies_met"] is True and not (each["parked"] or each.get("unapproved")) for each in pending
        ),
        private=sum(row.open for row in readings[_TASKS[True]].rows if row.key.startswith("overseer-task:")),
        complete=not reading.fault and not any(row.key.startswith("invalid:") for row in reading.rows),
    )


def _pulls(settings: Settings, snapshot: Snapshot | None, running: bool) -> Pulls:
    if not snapshot:
        return Pulls()
    remote = [reading for name, reading in snapshot.readings.items() if name.startswith("remote")]
    rows = {row.key: row for reading in remote for row in reading.rows}
    items = []
    for key, row in sorted(rows.items()):
        if key.startswith("pr:"):
            checks, activity = (rows.get(key.replace("pr:", f"pr-{kind}:", 1)) for kind in ("checks", "activity"))
            named = (row.facts[name] for name in ("repo", "number", "title", "url", "event"))
            repo, number, title, url, state = named
            news = checks.facts["result"] if checks else None, activity.facts["event"] if activity else None
            items.append(PullStatus(key, repo, number, title, url, state, *news))
    unread = settings.config.observe.remote.pull_requests and not remote
    if unread or any(reading.fault for reading in remote):
        return Pulls("unknown", snapshot.at, tuple(items))
    return Pulls("fresh" if running else "stale", snapshot.at, tuple(items))
