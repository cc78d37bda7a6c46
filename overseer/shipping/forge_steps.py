"""The life cycle's steps on a forge, from leaving draft to the merge. The caller holds the work."""

import time
from contextlib import suppress
from dataclasses import replace

from lab import git, merges
from lab.errors import OverseerError
from lab.forges import merging
from lab.forges.model import Details, LostReply, MergeState, Refused, Seen
from lab.lifecycle import rules
from lab.lifecycle.view import View
from lab.roots import is_git_top
from lab.settings import Settings
from lab.work import Work
from lab.work.notes import Moment, Refusal, change_notes, digest_of, load_notes
from lab.work.shipment import Merge
from overseer.delegation import trials
from overseer.delegation.base import fetch_branch
from overseer.shipping import Outdated, note
from overseer.shipping.forge import note_own, published, pull_id
from overseer.shipping.messages import commit_message, make_commit, update_message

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
    """Merge the base into the branch here. The forge's own update would look like someone else's push."""
    root, work, heads = settings.root, view.work, view.heads
    assert work and heads and heads.base
    tree = merges.merged(root, heads.base, heads.head).tree
    if not tree:
        raise Outdated(f"{work.base} has just moved, and now conflicts")
    commit = make_commit(root, tree, [heads.head, heads.base], update_message(work))
    change_notes(root, work.task, updates={**view.notes.updates, commit: heads.head}, refusal=None)
    if is_git_top(work.worktree):
        trials.check_out(root, work, "-B", str(work.branch), commit)
    else:
        git.git(root, "update-ref", f"refs/heads/{work.branch}", commit, heads.head)


def land(settings: Settings, view: View, seen: Details, intent: Merge) -> Merge | None:
    """Merge, or enqueue. Returns the merge if it has happened."""
    root, work, heads, config = settings.root, view.work, view.heads, settings.config
    assert work and heads
    (target, id), method = published(settings, work), rules.method(seen, config) or config.ship.method
    work = note(root, work, merge=intent)
    change_notes(root, work.task, refusal=None, enqueued=None)
    if rules.merge_state(view, seen, config).action == "enqueue":
        try:
            target.ask(lambda forge: forge.enqueue(id, intent.head, method))
        except Refused as error:
            state = merging.refusal_state(error)
            raise _refused(
                settings, work, seen, state if state.action != "enqueue" else replace(state, action="hold")
            ) from None
        change_notes(root, work.task, enqueued=Moment(intent.head, time.time()), forge=None)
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
    if load_notes(settings.root, work.task).enqueued and pull_id(work) and not work.shipment.merged:
        target, id = published(settings, work)
        target.ask(lambda forge: forge.dequeue(id))
        change_notes(settings.root, work.task, enqueued=None)
