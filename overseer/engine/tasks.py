"""A task, as the driver takes it through its steps."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from lab.forges.model import Details
from lab.lifecycle import steps
from lab.lifecycle.blame import minding_memory
from lab.lifecycle.decisions import Decision, Do
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.settings import Settings
from lab.system import git
from lab.work import hold_work, load_work
from lab.work.notes import change_notes
from observe.reports import view_of
from overseer.engine import Error
from overseer.engine.handlers import apply
from overseer.engine.verbs import ADVANCE, Verb
from overseer.landing import Outdated
from overseer.landing.approval import close_cases
from overseer.landing.batches import with_queue
from overseer.landing.queue import hold_queue, look_afresh
from overseer.work.failures import note_failure


@dataclass
class TaskSubject:
    settings: Settings
    name: str
    verb: Verb = ADVANCE
    afresh: bool = False
    """Whether the first step ignores what is known: the forge is read, and a setup or merge that failed is tried."""
    resumed: bool = False
    """Whether this command has already had its first turn at the task."""
    check: Callable[[], object] = lambda: None
    """Raises if the command may no longer go on. It is called before each look."""
    outdated: list[Outdated] = field(default_factory=list)
    """The merges that were refused because something had just changed. A command by hand looks again after one."""

    @contextmanager
    def hold(self) -> Iterator[None]:
        with hold_work(self.settings.root, self.name), git.session(self.settings.root):
            yield

    def look(self, first: bool, locks: ExitStack) -> tuple[View, Decision | None]:
        self.check()
        root, scene = self.settings.root, Scene(self.settings)
        work = load_work(root, self.name)
        if work and self.verb.reads == "forge" and not work.shipment.merged:
            locks.enter_context(hold_queue(root))
            view = look_afresh(self.settings, work)
            close_cases(root, work, keep=view.heads.head if view.heads else None)
        elif self.verb.reads == "gate":
            view = look(scene, self.name, work, gate=True)
        else:
            view = view_of(scene, self.name, work, holding=True)
        return self.decided(view, first)

    def decided(self, view: View, first: bool) -> tuple[View, Decision | None]:
        if self.verb.by_hand:
            view = replace(view, obstacle="")
        elif first and self.afresh:
            failure = view.notes.failure  # Someone may have cleared the way of a merge that failed.
            notes = replace(view.notes, failure=None) if failure and failure.step == steps.Merge.name else view.notes
            view = replace(view, forge_is_old=True, notes=notes)
        decision = self.verb.decide(view, self.settings.config, time.time())
        return view, minding_memory(view, decision) if decision and self.verb.by_hand else decision

    def confirm(self, view: View, decision: Decision, locks: ExitStack) -> tuple[View, Decision | None]:
        if not (view.work and isinstance(decision.step, steps.GateStep)):
            return view, decision
        fresh: Decision | None = decision
        if self.verb.reads != "forge":
            locks.enter_context(hold_queue(self.settings.root))
            view, fresh = self.decided(look_afresh(self.settings, view.work), first=False)
        is_local = not isinstance(view.forge, Details) and view.heads and view.heads.tree
        if isinstance(fresh, Do) and isinstance(fresh.step, steps.BeginTrial | steps.Merge) and is_local:
            return self.decided(with_queue(self.settings, view, fresh.step, locks), first=False)
        return view, fresh

    def due(self, view: View, decision: Decision | None, first: bool) -> steps.Step | None:
        step = self.verb.due(view, decision, first and not self.resumed)
        again = first and self.afresh and self.verb.by_hand
        return replace(step, again=True) if again and isinstance(step, steps.Begin) else step

    def apply(self, view: View, step: steps.Step) -> object:
        result, failure = apply(self.settings, view, step), view.notes.failure
        if failure and failure.step == step.name and not isinstance(step, steps.Launch):  # Its setup may yet fail.
            change_notes(self.settings.root, self.name, failure=None)
        return result

    def failed(self, view: View, step: steps.Step, error: Error) -> None:
        if not self.verb.by_hand:
            note_failure(self.settings, self.name, steps.fails_as(step), view.subject, error)

    def ends_with(self, step: steps.Step, error: Error | None) -> bool:
        if error and self.verb.by_hand:
            if self.outdated or not isinstance(error, Outdated):
                raise error
            self.outdated.append(error)
        return not error and isinstance(step, self.verb.last)
