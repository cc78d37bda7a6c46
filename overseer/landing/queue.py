"""The merge queue's steps: verify a task's merge with its base, and land exactly that. The caller holds the work."""

import time
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.forges.model import Details
from lab.lifecycle import gate
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import View
from lab.roots import make_state_dir
from lab.settings import Settings
from lab.system.files import locked
from lab.work import Work, save_work
from lab.work.flags import Inspection
from lab.work.notes import Trial, add_flags, answer_of, change_notes, load_notes
from lab.work.shipment import Merge
from observe.routine import seen_of_pull
from overseer.landing import Outdated, forge_steps, local, note
from overseer.landing.approval import close_cases
from overseer.landing.forge import read_pull, target_of
from overseer.landing.pushing import recovered
from overseer.work.base import fetch_branch
from overseer.work.inspecting import inspect
from overseer.work.strays import ungated
from overseer.work.verifying import start_verify


def hold_queue(root: Path) -> AbstractContextManager[None]:
    """The lock to hold from looking at the base until a merge into it has begun its trial, or has landed."""
    return locked(make_state_dir(root) / "merge.lock", timeout=900)


def look_afresh(settings: Settings, work: Work, dry_run: bool = False) -> View:
    """Read a view for the gate, with the forge asked and the base fetched. The autopilot keeps the forge's answer."""
    root, scene, target = settings.root, Scene(settings), target_of(settings, work)
    details = None
    if target:
        seen = seen_of_pull(root, work)  # First, so that a change during the read is not taken for known.
        work, id = recovered(work, target)
        if id:
            details = read_pull(settings, work, target, id)
        else:
            fetch_branch(root, str(work.base), target.base)
        if details and not dry_run:
            forge_steps.confirm_queue(root, work, details)
        notes, now = load_notes(root, work.task), time.time()
        if details and scene.handover(work.task) and not dry_run:
            refusal = notes.refusal if notes.refusal and now < notes.refusal.until else None
            change_notes(root, work.task, forge=answer_of(details, seen, notes.forge, now), refusal=refusal)
    else:
        jobs.settled(root, work.key, local.MOVE_BASE)
    return look(scene, work.task, work, forge=details or "it has no pull request", holding=True, gate=True)


def inspect_head(settings: Settings, view: View) -> tuple[Work, Inspection]:
    assert view.work and view.heads
    return inspect(settings, view.work, view.heads.head, view.heads.base)


def verify_head(settings: Settings, view: View) -> jobs.Job:
    return start_verify(settings, *inspect_head(settings, view))


def begin_trial(settings: Settings, view: View) -> jobs.Job:
    """Take the task's turn, and run `verify` on its merge with the base as that is now."""
    work, found = inspect_head(settings, view)
    change_notes(settings.root, work.task, trial=Trial(found.head, found.base, check=found.check))
    return start_verify(settings, work, found)


def land(settings: Settings, view: View) -> Work:
    """Merge the head of a view whose gate is open. The caller holds the queue, and took the view under it."""
    root, work, heads = settings.root, view.work, view.heads
    assert work and heads
    intent = Merge(heads.head, gate.conditions(view, settings.config))
    if isinstance(view.forge, Details):
        merge = forge_steps.land(settings, view, view.forge, intent)
        return record_merge(settings, work, merge) if merge else work
    commit = local.merged_commit(settings, work, heads.head, heads.base)
    work = note(root, work, merge=replace(intent, commit=commit))
    try:
        local.move_base(settings, work, commit)
    except OverseerError as error:
        note(root, work, merge=None)
        if local.base_tip(root, work) != heads.base:
            raise Outdated(f"{work.base} has just moved") from error
        raise
    return record_merge(settings, work, replace(intent, commit=commit))


def record_landed(settings: Settings, view: View) -> Work:
    """Record a merge that the view found. Someone else's is kept with the gate as it stood."""
    assert view.work and view.heads and view.heads.landed
    merge = view.heads.landed
    if merge.by_hand:
        merge = replace(merge, conditions=gate.conditions(view, settings.config))
        if not (isinstance(view.forge, Details) and view.forge.pull.state == "merged"):
            add_flags(settings.root, view.task, ungated(str(view.work.base)))
    return record_merge(settings, view.work, merge)


def record_merge(settings: Settings, work: Work, merge: Merge) -> Work:
    launched = tuple(each for each in work.assignments if each.state != "planned" or each.reserved_at)
    shipment = replace(work.shipment, merge=replace(merge, at=time.time()))
    work = save_work(settings.root, replace(work, assignments=launched, shipment=shipment))
    change_notes(settings.root, work.task, enqueued=None, refusal=None)
    close_cases(settings.root, work)
    return work
