"""What all the tasks of a root share. Each part is read when it is first needed, and only once."""

import hashlib
import time
from collections.abc import Sequence
from functools import cached_property

from lab import runs
from lab.capacity import budgets, memory, slots
from lab.cases import Case, load_cases
from lab.errors import OverseerError
from lab.lifecycle.assignments import launched_run, read_coworker
from lab.lifecycle.concerns import critical_match
from lab.lifecycle.view import Blocker, FailedLaunch, TaskFacts
from lab.plans.parts import without_landed
from lab.settings import Settings, load_settings
from lab.system import git
from lab.tasks import Tasks, siblings, stores
from lab.tasks.asks import ask_digest
from lab.tasks.elsewhere import projects_beside
from lab.tasks.family import Prerequisite
from lab.tasks.lookup import chain, link_to_cut, own_obstacles, ready_tasks, why_waiting
from lab.tasks.origins import made_by_coworker
from lab.tasks.paths import first_shared
from lab.tasks.task import Task
from lab.usage import Budget, limits
from lab.work import Work, open_work
from lab.work.finished import is_pruned, load_open_cases, load_open_tasks
from lab.work.handovers import Handover, halted_at, live_handovers, may_dispatch
from lab.work.identity import earlier_work, own_task
from lab.work.notes import Trial, load_notes


class Scene:
    def __init__(self, settings: Settings, cases: Sequence[Case] | None = None) -> None:
        """`cases` are the root's, for a caller that has read them."""
        self.settings, self.root, self._cases = settings, settings.root, cases
        self._task_budgets: dict[str, Budget | None] = {}
        self._tips: dict[str, str | None] = {}

    @cached_property
    def cases(self) -> Sequence[Case]:
        """Those of finished work may be left out."""
        return load_open_cases(self.root).items if self._cases is None else self._cases

    def cases_for(self, task_id: str) -> Sequence[Case]:
        """As `cases`, but with all of this task's, even if it is finished."""
        return load_cases(self.root).items if is_pruned(self.root, task_id) else self.cases

    @cached_property
    def tasks(self) -> Tasks:
        return load_open_tasks(self.root)

    @cached_property
    def private_tasks(self) -> Tasks:
        return load_open_tasks(self.root, private=True)

    @cached_property
    def works(self) -> dict[str, Work]:
        """The open ones, by their task's id in lower case."""
        return {work.task.lower(): work for work in open_work(self.root)}

    @cached_property
    def handovers(self) -> dict[str, Handover]:
        """Return the handovers, released and just ended ones too, oldest first, by its task's id in lower case."""
        return {each.task.lower(): each for each in live_handovers(self.root)}

    @cached_property
    def trials(self) -> list[tuple[Work, Trial]]:
        """The tasks in the merge queue whose merged result is being verified, or has been."""
        waiting = (work for work in self.works.values() if work.finished and not work.shipment.merged)
        return [(work, trial) for work in waiting if (trial := load_notes(self.root, work.task).trial)]

    @cached_property
    def halted_at(self) -> float | None:
        return halted_at(self.root)

    @cached_property
    def has_overseer(self) -> bool:
        run = runs.latest(self.root)
        return run is not None and run.process.alive() is not False

    @cached_property
    def holds(self) -> list[slots.Hold]:
        return slots.holds(self.settings, budgets=self.day_budgets)

    @cached_property
    def day_budgets(self) -> list[Budget]:
        return budgets.day_budgets(self.settings, budgets.RECENT_SECONDS)

    def task_budget(self, work: Work) -> Budget | None:
        if work.key not in self._task_budgets:
            self._task_budgets[work.key] = budgets.task_budget(self.settings, work)
        return self._task_budgets[work.key]

    @cached_property
    def limits(self) -> limits.Limits:
        """The subscription limits that stand. This root's own count at once, before the eyes have noted them."""
        current = (work.current.id for work in self.works.values() if work.current and not work.finished)
        own = (runs.latest(self.root, seat) for seat in (runs.OVERSEER, *current))
        return limits.standing(self.root, time.time(), filter(None, own))

    @cached_property
    def launch_holds(self) -> dict[tuple[str, str], FailedLaunch]:
        """The failed launches since someone last ran a task, by profile and harness."""
        handed = [each for each in self.handovers.values() if each.state != "released"]
        by_someone = (each for each in handed if each.by in ("captain", "overseer") or each.renewed_at > each.at)
        since, found = max((each.renewed_at for each in by_someone), default=0), []
        for work in self.works.values():
            if work.reserved and self.handover(work.task):
                run = launched_run(self.root, work.reserved)
                if run and run.started_at > since and run.process.alive() is False:
                    coworker = read_coworker(self.root, work.reserved, self.cases)
                    found += [coworker.failed_launch] if coworker and coworker.failed_launch else []
        return {(each.profile, each.harness): each for each in found}

    @cached_property
    def short_of_memory(self) -> str:
        return memory.shortage(self.settings)

    @cached_property
    def mender(self) -> str:
        """The task that is under way to mend a red base."""
        open_tasks = (task for task in self.tasks.by_id.values() if _mends_base(task) and not task.finished)
        return next((task.id for task in open_tasks if self.is_moving(self.tasks, task)), "")

    @cached_property
    def digest(self) -> str:
        """Return a hash of the settings."""
        return hashlib.sha256(repr(self.settings.config).encode(errors="replace")).hexdigest()[:16]

    @cached_property
    def tracker_folders(self) -> tuple[str, ...]:
        folders = (folder for store in stores(private=False) for folder in store.folders(self.root))
        return tuple(str(folder.relative_to(self.root)) for folder in folders if folder.is_relative_to(self.root))

    def tip_of(self, ref: str) -> str | None:
        if ref not in self._tips:
            self._tips[ref] = git.commit_of(self.root, ref)
        return self._tips[ref]

    def handover(self, task_id: str) -> Handover | None:
        """Return a task's handover while the autopilot drives it, and otherwise None."""
        found = self.handovers.get(task_id.lower())
        return found if found and found.state == "open" else None

    def would_dispatch(self, task: Task) -> bool:
        """Whether `work.dispatch: auto` takes this task once it can start."""
        if self.settings.config.work.dispatch != "auto" or task.status != "pending" or task.place != "current":
            return False
        if task.unapproved or task.plan:
            return False
        if may_dispatch(self.root, task.id, task.path):
            return True
        return earlier_work(self.root, task) is not None and not made_by_coworker(self.root, task.id, task.path)

    @cached_property
    def to_dispatch(self) -> list[Task]:
        if self.settings.config.work.dispatch != "auto" or self.settings.stand_in or self.halted_at:
            return []
        return [task for task in ready_tasks(self.tasks) if self.would_dispatch(task)]

    def task_facts(self, task_id: str, private: bool, begun: bool) -> TaskFacts | None:
        """Read a task's facts, or return None if its file cannot be read.

        Only a task that has not `begun` waits for one that shares files.
        """
        tasks = self.private_tasks if private else self.tasks
        task = tasks.by_id.get(task_id.lower())
        if not task:
            return None if tasks.unseen or task_id.lower() in tasks.doubtful else TaskFacts("archived")
        work = self.works.get(task_id.lower())
        task = without_landed(self.root, own_task(self.root, work, task) if work else task)
        blockers = [self._blocker(tasks, task, each) for each in tasks.waits_for(task)]
        blockers += [] if begun or not self.handover(task.id) else self._sharing_files(task)
        return TaskFacts(
            status="archived" if task.place == "archived" and not task.finished else task.status,
            spec_hash=ask_digest(task),
            barred="; ".join(own_obstacles(task)),
            unapproved=task.unapproved,
            critical=why_critical(task, self.settings.config.work.critical_paths),
            blockers=tuple(blockers),
            no_file=task.no_file,
            mends_base=_mends_base(task),
            reverts=task.page.text("reverts"),
            path=task.path.removeprefix(f"{self.root}/"),
        )

    def _blocker(self, tasks: Tasks, task: Task, awaited: Prerequisite) -> Blocker:
        name, reason = awaited.name, why_waiting(tasks, awaited)
        needed = tasks.get(name)
        if tasks.is_done(name) is None:
            return Blocker(name, "moving", reason)  # The file that cannot be read is a need of its own.
        if not needed or needed.finished or needed.place == "archived" or chain(tasks, needed, needed):
            holder, dependency = link_to_cut(tasks, task, awaited)
            return Blocker(dependency, "hopeless", reason, holder=holder)
        distant = needed.store == siblings.STORE
        return Blocker(needed.id, "moving" if self.is_moving(tasks, needed) else "idle", reason, distant)

    def is_moving(self, tasks: Tasks, task: Task) -> bool:
        """Whether someone has begun the task, or will."""
        if task.id.lower() not in tasks.elsewhere:
            return bool(self.handover(task.id) or task.id.lower() in self.works or self.would_dispatch(task))
        if task.store == siblings.STORE:
            return bool(task.page.fields["moving"])
        project, _, name = task.id.rpartition("/")
        try:
            other = Scene(load_settings(projects_beside(self.root)[project]))
            return other.is_moving(other.tasks, task._replace(id=name))
        except (KeyError, OverseerError, OSError):  # That is a need of its own project.
            return True

    def _sharing_files(self, task: Task) -> list[Blocker]:
        if not task.files:
            return []
        found = []
        for name, work in self.works.items():
            other = (self.private_tasks if work.private else self.tasks).by_id.get(name)
            under_way = work.current and not (work.shipment.merged or work.shipment.cancelled)
            if other and other.id != task.id and under_way and not other.finished:
                shared = first_shared(task.files, other.files)
                if shared:
                    found.append(Blocker(other.id, "moving", f"it waits for {other.id}, which also touches {shared}"))
        return found


def _mends_base(task: Task) -> bool:
    return task.page.text("mends").lower() == "base"


def why_critical(task: Task, patterns: Sequence[str]) -> str:
    """Say why a task is critical, or return an empty string."""
    return "the task says risk: critical" if task.risk == "critical" else critical_match(task.files, patterns)
