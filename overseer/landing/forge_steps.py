"""The life cycle's steps on a forge, from leaving draft to the merge. The caller holds the work."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError
from lab.forges import merging
from lab.forges.model import Details, LostReply, MergeState, Refused, Seen, attempt
from lab.lifecycle import rules
from lab.lifecycle.view import View
from lab.repository import merges
from lab.roots import is_git_top
from lab.settings import Settings
from lab.system import git
from lab.work import Work
from lab.work.notes import Moment, Refusal, change_notes, digest_of, load_notes
from lab.work.shipment import Merge
from overseer.landing import Outdated, note
from overseer.landing.forge import note_own, published, pull_id
from overseer.landing.rebasing import rebased
from overseer.work import trials
from overseer.work.base import fetch_branch
from overseer.work.messages import commit_message, make_commit, update_message

_REFUSAL_HOLDS = {"wait": 30}
_REFUSAL_HOLDS_OTHERWISE = 3600
"""Seconds until a refused merge is tried again although nothing that can be read has changed."""


def mark_ready(settings: Settings, view: View) -> None:
    assert view.work and view.heads and isinstance(view.forge, Details)
    root, head, (target, id) = settings.root, view.heads.head, published(settings, view.work)
    change_notes(root, view.task, forge=None)  # The rules are judged on a later read.
    lost = None
    try:
        target.ask(lambda forge: forge.mark_ready(id))
    except LostReply as error:
        lost = error
    pull = target.ask(lambda forge: forge.inspect(id)).pull
    if pull.draft:
        raise lost or OverseerError(f"{id} is still a draft", "Mark it ready on the forge")
    change_notes(root, view.task, ready=Moment(head, time.time()))
    note_own(root, target, id, Seen(replace(pull, head=head, state="open"), (), "none"), "pr")


def update(settings: Settings, view: View) -> None:
    """Bring the branch up to date here. The forge's own update would look like someone else's push.

    The base is merged in, unless that commit would land in a linear history: then the branch is rebased, if it can be.
    """
    root, work, heads, seen = settings.root, view.work, view.heads, view.forge
    assert work and heads and heads.base and isinstance(seen, Details)
    tree = merges.merged(root, heads.base, heads.head).tree
    if not tree:
        raise Outdated(f"{work.base} has just moved, and now conflicts")
    rebase = seen.linear and not heads.has_merges and rules.method(view, seen, settings.config) != "squash"
    commit = rebased(root, heads.base, heads.head, tree) if rebase else None
    commit = commit or make_commit(root, tree, [heads.head, heads.base], update_message(work))
    change_notes(root, work.task, updates={**view.notes.updates, commit: heads.head}, refusal=None)
    if is_git_top(work.worktree):
        trials.check_out(root, work, "-B", str(work.branch), commit)
    else:
        git.git(root, "update-ref", f"refs/heads/{work.branch}", commit, heads.head)


def land(settings: Settings, view: View, seen: Details, intent: Merge) -> Merge | None:
    """Merge, or enqueue. Returns the merge if it has happened."""
    root, work, heads, config = settings.root, view.work, view.heads, settings.config
    assert work and heads
    (target, id), method = published(settings, work), rules.method(view, seen, config) or config.ship.method
    work = note(root, work, merge=intent)
    change_notes(root, work.task, refusal=None, enqueued=None)
    if rules.merge_state(view, seen, config).action == "enqueue":
        change_notes(root, work.task, queue_unconfirmed=True)
        try:
            target.ask(lambda forge: forge.enqueue(id, intent.head, method))
        except Refused as error:
            change_notes(root, work.task, queue_unconfirmed=False)
            state = merging.refusal_state(error)
            raise _refused(
                settings, work, seen, state if state.action != "enqueue" else replace(state, action="hold")
            ) from None
        change_notes(root, work.task, enqueued=Moment(intent.head, time.time()), queue_unconfirmed=False, forge=None)
        return None
    message = commit_message(settings, work, intent.head, heads.base or str(work.base_commit), method == "squash")
    done = target.ask(
        lambda forge: merging.merge(forge, id, intent.head, method=method, checkout=root, message=message, judged=seen)
    )
    if done.outcome == "merged":
        note_own(root, target, id, Seen(replace(seen.pull, state="merged"), (), "none"), "pr")
        with suppress(OverseerError):  # So that the tasks which wait see the base move. Each fetches before it acts.
            fetch_branch(root, str(work.base), target.base)
        return replace(intent, commit=done.commit)
    if done.outcome == "unknown":
        raise OverseerError(done.message, "Run this again: it looks before it asks")
    if done.state:
        raise _refused(settings, work, seen, done.state)
    note(root, work, merge=None)
    change_notes(root, work.task, forge=None)
    raise Outdated(f"the forge refused: {done.message}")


def _refused(settings: Settings, work: Work, seen: Details, state: MergeState) -> Outdated:
    """Keep what a refusal calls for, so that the next decision follows from it and the merge is not just sent again."""
    now = time.time()
    until = now + _REFUSAL_HOLDS.get(state.action, _REFUSAL_HOLDS_OTHERWISE)
    note(settings.root, work, merge=None)
    change_notes(settings.root, work.task, refusal=Refusal(state, digest_of(seen), now, until), forge=None)
    return Outdated("the forge refused the merge.")


def dequeue(settings: Settings, work: Work) -> None:
    """Take the task out of the forge's merge queue, which would otherwise merge what is no longer wanted."""
    if may_be_queued(settings.root, work):
        withdraw(settings, work)
        change_notes(settings.root, work.task, enqueued=None)


def may_be_queued(root: Path, work: Work) -> bool:
    return bool(pull_id(work) and not work.shipment.merged and load_notes(root, work.task).may_be_queued)


def withdraw(settings: Settings, work: Work) -> Literal["withdrawn", "merged", "not_queued"]:
    """Take the task out of the forge's merge queue, as if it had never been put there. Raise if it may still be in.

    If a person or the queue has taken it out already, that still counts.
    """
    root, (target, id) = settings.root, published(settings, work)
    seen = target.ask(lambda forge: forge.inspect(id))
    outcome: Literal["withdrawn", "not_queued"] = "not_queued"
    if _is_queued(seen):
        # The forge shows our removal as a person's, so the entry is forgotten before the request is sent.
        change_notes(root, work.task, enqueued=None, queue_unconfirmed=True, forge=None)
        error = target.ask(lambda forge: attempt(forge.dequeue(id)))
        outcome, seen = "withdrawn", target.ask(lambda forge: forge.inspect(id))
        if _is_queued(seen):
            confirm_queue(root, work, seen)
            raise error or OverseerError(f"the forge keeps {id} in its merge queue, and may be merging it")
    confirm_queue(root, work, seen)
    return "merged" if seen.pull.state == "merged" else outcome


def confirm_queue(root: Path, work: Work, seen: Details) -> None:
    """Record what came of a request to the merge queue whose outcome was not known."""
    if load_notes(root, work.task).queue_unconfirmed:
        entry = Moment(seen.pull.head, time.time()) if _is_queued(seen) else None
        change_notes(root, work.task, enqueued=entry, queue_unconfirmed=False)


def _is_queued(seen: Details) -> bool:
    return seen.pull.state == "open" and seen.state.action == "queued"
