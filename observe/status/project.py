"""One root's status. A part that cannot be read becomes a need, and hides no other."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from sqlite3 import Connection
from typing import TypeVar

from lab import runs
from lab.capacity import slots
from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan
from lab.repository.worktrees import Worktree, linked_git_dirs, list_worktrees
from lab.roots import TOPOLOGY_FILE, common_git_dir, is_git_top
from lab.settings import Settings, load_settings
from lab.settings.sections import Config
from lab.system import git
from lab.topology import load_topology
from lab.work import Work, unpruned_work
from lab.work.finished import finished_launches, load_open_cases
from lab.work.handovers import open_plan_ids
from observe.faults import fault_of
from observe.ledger.database import peek
from observe.ledger.journal import HOUR
from observe.ledger.snapshot import Snapshot, latest
from observe.model import (
    Agent,
    Need,
    Place,
    PlanStatus,
    ProjectStatus,
    Pulls,
    PullStatus,
    TaskCounts,
    WorkStatus,
    WorktreeStatus,
    agents_of,
    oldest_first,
)
from observe.reading import Reading
from observe.sources import sessions, tasks
from observe.sources._local import GIT_DEADLINE, LocalSource, file_reading
from observe.status import agents, checkouts, lost, needs, plans, spending
from observe.status.causes import one_per_awaited_task
from observe.status.eyes import read_status as read_eyes

Result = TypeVar("Result")

_TASKS = {False: "tasks", True: "overseer-tasks"}


@dataclass
class _Parts:
    """What has been read of one root so far, by the name of the source or part."""

    readings: dict[str, Reading] = field(default_factory=dict)

    def attempt(self, part: str, read: Callable[[], Result]) -> Result | None:
        """Call `read`. If it fails, note the fault under `part` and return None."""
        try:
            return read()
        except (OverseerError, OSError) as error:
            self.readings[part] = replace(self.readings.get(part, Reading()), fault=fault_of(error))
            return None


def read_project(place: Place, quick: bool = False) -> ProjectStatus:
    """Read one root's status. With `quick`, there is no `git status`, and tasks are as running eyes last read them."""
    root, parts = place.root, _Parts()
    settings, settings_error = _settings(root)
    eyes, snapshot = parts.attempt("eyes", partial(read_eyes, root)), latest(root)
    running = bool(eyes and eyes.running)
    _read_sources(parts, settings, snapshot if running else None, quick)

    trees = parts.attempt("worktrees", partial(_worktrees, root))
    cases = _cases(parts, root, trees or [])
    records = parts.attempt("assignments", partial(unpruned_work, root))
    agent = parts.attempt("runs", partial(agents.overseer_of, root))
    with git.session(root) if records else nullcontext():
        works = _work_statuses(parts, settings, records or [], cases, agent)
        open_plans = _plan_statuses(parts, Scene(settings, cases), works)
    wakes, degraded_since = parts.attempt("eyes", partial(_ledger_facts, root)) or (None, {})
    paused = parts.attempt("pause", partial(_pause, place))
    last_launch, holds = _holds(parts, settings, records) if records is not None else (0, [])

    counts, worktrees = _count_tasks(parts.readings), None
    if not quick:
        counts = replace(counts, uncommitted=parts.attempt("git", partial(checkouts.uncommitted_tasks, root)))
        worktrees = _worktree_statuses(parts, settings, trees, records or [])

    hopeless = list(needs.of_dependencies(place, parts.readings[_TASKS[False]]))
    awaited = {need.subject: task for task, need in hopeless} | {
        each.task: each.awaited for each in works if each.awaited and each.need == "dependency"
    }
    found = [
        *([needs.of_settings(place, settings_error)] if settings_error else ()),
        *needs.of_trust(place, settings),
        *needs.of_cases(place, cases),
        *needs.of_readings(place, parts.readings, degraded_since),
        *(need for _, need in hopeless),
        *(needs.of_overseer(place, agent, eyes) if agent else ()),
        *(need for work in works for need in needs.of_work(place, work, eyes)),
        *(needs.of_silence(place, agent, settings.config.work.max_silence) if agent else ()),
        *(need for plan in open_plans for need in plans.needs_of(place, plan, eyes)),
        *_of_topology(place),
        *(parts.attempt("records", lambda: list(lost.of_records(place))) or ()),
        *_of_budget(place, holds, last_launch),
    ]
    asking = {case.asked_by for case in cases if case.permission and not case.closed}  # The case is the need.
    found = [need for need in found if not (need.kind == "dialog" and need.subject in asking)]
    if eyes:
        found += needs.of_eyes(place, eyes, agents_of(agent, works), _faults(parts, snapshot, settings_error))
    status = ProjectStatus(
        id=place.name,
        root=root,
        agent=agent,
        paused=paused,
        holds=tuple(hold.reason for hold in holds),
        eyes=eyes,
        pending=eyes.pending if eyes and (running or snapshot) else None,
        wakes_last_hour=wakes,
        tasks=counts,
        work=None if records is None else works,
        worktrees=worktrees,
        pull_requests=_pulls(settings, snapshot, running),
        needs=oldest_first(one_per_awaited_task(found, awaited)),
        plans=open_plans,
        unpushed={} if quick else parts.attempt("git", partial(checkouts.unpushed, settings)) or {},
    )
    return spending.with_spending(status, place, Scene(settings, cases))


def _settings(root: Path) -> tuple[Settings, OverseerError | OSError | None]:
    """Return the root's settings, or the defaults and the reason why its own cannot be read."""
    try:
        return load_settings(root), None
    except (OverseerError, OSError) as error:
        return Settings(root, Config(), None, None, (), stand_in=True), error


def _read_sources(parts: _Parts, settings: Settings, snapshot: Snapshot | None, quick: bool) -> None:
    """Read the tasks, and take from the running eyes' `snapshot` the sources that a status does not read itself."""
    if snapshot:
        own = ("settings", "hitl", sessions.NAME, *(() if quick else _TASKS.values()))
        parts.readings |= {name: reading for name, reading in snapshot.readings.items() if name not in own}
    for source in tasks.sources(settings.root, settings):
        if source.name not in parts.readings and isinstance(source, LocalSource):
            reading = parts.attempt(source.name, source.look_at_open or source.look)
            parts.readings.setdefault(source.name, reading or Reading())


def _cases(parts: _Parts, root: Path, trees: Sequence[Worktree]) -> list[Case]:
    scan = parts.attempt("hitl", partial(load_open_cases, root, trees))
    if not scan:
        return []
    parts.readings["hitl"] = file_reading(root, "hitl", "hitl", [], scan.invalid, scan.unseen)
    return scan.items


def _work_statuses(
    parts: _Parts, settings: Settings, records: Sequence[Work], cases: Sequence[Case], overseer: Agent | None
) -> tuple[WorkStatus, ...]:
    """Build a status for each work record, and for each task that the autopilot has yet to begin."""
    scene, begun = Scene(settings, cases), {work.task.lower() for work in records}
    handovers = parts.attempt("assignments", lambda: scene.handovers) or {}
    queued = [each for name, each in handovers.items() if each.state == "open" and name not in begun]
    tasks: list[tuple[str, Work | None, bool]] = [(work.task, work, work.private) for work in records]
    found = []
    for task, work, private in (*tasks, *((each.task, None, each.private) for each in queued)):
        status = _task_status(task, parts.readings[_TASKS[private]])
        found.append(parts.attempt("assignments", partial(agents.status_of, scene, task, work, status, overseer)))
    return tuple(filter(None, found))


def _plan_statuses(parts: _Parts, scene: Scene, works: Sequence[WorkStatus]) -> tuple[PlanStatus, ...]:
    def read(name: str) -> PlanStatus | None:
        plan = load_plan(scene.root, name)
        return plans.with_phases(plans.plan_status(scene, plan), {None: works}) if plan else None

    found = (
        parts.attempt("plans", partial(read, name))
        for name in parts.attempt("plans", partial(open_plan_ids, scene.root)) or ()
    )
    return tuple(sorted(filter(None, found), key=lambda plan: plan.since))


def _pause(place: Place) -> str | None:
    """Return why the root or its lab is paused, or None if neither is."""
    reasons = [slots.pause_of(each) for each in (place.root, place.lab or place.root)]
    return next((why for why in reasons if why is not None), None)


def _holds(parts: _Parts, settings: Settings, records: Sequence[Work]) -> tuple[float, list[slots.Hold]]:
    """Return the time of the last launch and, if that was within a day, what holds back the next."""
    finished = parts.attempt("assignments", partial(finished_launches, settings.root, time.time() - 24 * HOUR)) or []
    last_launch = max([0, *finished, *(each.reserved_at or 0 for work in records for each in work.assignments)])
    if settings.stand_in or last_launch <= time.time() - 24 * HOUR:
        return last_launch, []
    return last_launch, parts.attempt("limits", partial(slots.holds, settings)) or []


def _worktree_statuses(
    parts: _Parts, settings: Settings, trees: Sequence[Worktree] | None, records: Sequence[Work]
) -> tuple[WorktreeStatus, ...] | None:
    if trees is None:
        return None
    ours, config = {work.worktree: work for work in records if work.branch}, settings.config.work
    base = config.base or next((tree.branch for tree in trees if tree.main), None)
    bases = {tree: ours[tree.path].base if tree.path in ours else base for tree in trees if not tree.main}
    look = partial(checkouts.worktree_status, ahead=checkouts.Ahead(settings.root, bases), disposable=config.disposable)
    return tuple(
        parts.attempt(f"worktree:{tree.path}", partial(look, tree, ours.get(tree.path)))
        or WorktreeStatus(tree.path, tree.branch, None, tree.locked, tree.missing, None, None)
        for tree in trees
        if not tree.main
    )


def _of_budget(place: Place, holds: Sequence[slots.Hold], since: float) -> Iterator[Need]:
    for hold in holds:
        if hold.by_launches:
            yield place.need("budget_spent", hold.reason, since, hold.reason, "overseer config show")


def _faults(parts: _Parts, snapshot: Snapshot | None, settings_error: OverseerError | OSError | None) -> list[str]:
    """Return the faults that already have a need, so that the eyes' report of them makes no second one."""
    readings = [*parts.readings.values(), *(snapshot.readings.values() if snapshot else ())]
    faults = [reading.fault.error for reading in readings if reading.fault]
    return [*faults, describe(settings_error)] if settings_error else faults


def _worktrees(root: Path) -> list[Worktree]:
    """Most roots have no linked worktree, and that can be told without git."""
    return list_worktrees(root, GIT_DEADLINE) if is_git_top(root) and linked_git_dirs(common_git_dir(root)) else []


def _ledger_facts(root: Path) -> tuple[int, dict[str, float]]:
    """Return the overseer's confirmed wakes in the last hour, and since when each source has been degraded."""
    return peek(root, _from_ledger, (0, dict[str, float]()))


def _from_ledger(db: Connection) -> tuple[int, dict[str, float]]:
    query = "SELECT count(*) FROM wakes WHERE seat = ? AND status = 'confirmed' AND at > ?"
    (wakes,) = db.execute(query, [runs.OVERSEER, time.time() - HOUR]).fetchone()
    return wakes, dict(db.execute("SELECT key, at FROM rows WHERE key GLOB 'source-health:*'").fetchall())


def _of_topology(place: Place) -> list[Need]:
    if place.lab != place.root:
        return []
    try:
        problems = {project.id: project.problem for project in load_topology(place.root) if project.problem}
    except (OverseerError, OSError) as error:
        problems = {"": describe(error)}
    return [needs.of_file(place, place.root / TOPOLOGY_FILE, problem, name) for name, problem in problems.items()]


def _task_status(task: str, reading: Reading) -> str | None:
    status = next((row.facts["status"] for row in reading.rows if row.facts.get("id") == task), None)
    return status or (None if reading.fault or reading.unknown else "archived")


def _count_tasks(readings: Mapping[str, Reading]) -> TaskCounts:
    reading = readings[_TASKS[False]]
    facts = [row.facts for row in reading.rows if row.key.startswith("task:")]
    pending = [each for each in facts if each["status"] == "pending"]
    counts = Counter(reading.finished.task_counts) if reading.finished else Counter(each["status"] for each in facts)
    return TaskCounts(
        by_status=dict(counts.most_common()),
        ready=sum(
            each["dependencies_met"] is True and not (each["parked"] or each.get("unapproved") or each.get("no_file"))
            for each in pending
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
