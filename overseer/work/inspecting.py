"""Inspecting a task's candidate, and squashing a branch whose history may not land. The caller holds the work."""

import time
from dataclasses import replace

from lab import inspection, state
from lab.errors import OverseerError
from lab.lifecycle.heads import inspection_digest
from lab.lifecycle.scene import Scene
from lab.repository.candidates import candidate_of
from lab.repository.remotes import base_ref, push_remote
from lab.settings import Settings
from lab.state.transitions import Event
from lab.system import git
from lab.tasks.origins import record_committed
from lab.verifying.results import check_name, counted_checks
from lab.work import Work, copying, save_work
from lab.work.flags import Inspection
from lab.work.heads import keep_heads
from lab.work.notes import change_notes, load_notes
from lab.work.secrets import known_secrets
from overseer.work.messages import commit_message, make_commit


def inspect(settings: Settings, work: Work, head: str, base: str | None = None) -> tuple[Work, Inspection]:
    """Inspect `head` on the base's tip, or on `base`, unless that is done. After a squash, it is of the new head."""
    root, notes, ref = settings.root, load_notes(settings.root, work.task), base_ref(settings, str(work.base))
    base, digest = base or git.commit_of(root, ref) or str(work.base_commit), inspection_digest(settings.config)
    last = notes.inspection
    if last and (last.head, last.base, last.settings) == (head, base, digest):
        return work, last
    if not last or last.head != head:
        keep_heads(root, work, [head])
    subject = _subject(settings, work, ref, base, head)
    found, (start, tree, start_tree, behind) = inspection.inspect(subject), subject.candidate
    checks = check_name(settings.config.work, tree), check_name(settings.config.work, start_tree)
    made = Inspection(head, base, start, tree, digest, found.flags, *checks, behind)
    if last and last.head == head:
        made = replace(made, earlier_checks=counted_checks(root, last))
    if found.unclean:
        return _squashed(settings, work, made, found)
    with state.transaction(root):
        record_committed(root, () if work.is_plan else found.new_tasks)
        change_notes(root, work.task, inspection=made)
    return work, made


def _subject(settings: Settings, work: Work, ref: str, base: str, head: str) -> inspection.Subject:
    root, scene, began_at = settings.root, Scene(settings), str(work.base_commit)
    task = (scene.private_tasks if work.private else scene.tasks).by_id.get(work.task.lower())
    earlier = (*(each.head for each in work.assignments), *load_notes(root, work.task).updates.values())
    return inspection.Subject(
        root=root,
        config=settings.config,
        base_ref=ref,
        head=head,
        began_at=began_at,
        candidate=candidate_of(root, ref, base, head, began_at),
        earlier=tuple(each for each in dict.fromkeys(earlier) if each and each != began_at),
        expected=tuple(task.files) if task and not work.is_plan else (),
        task_file=task.path.removeprefix(f"{root}/") if task else "",
        trackers=scene.tracker_folders,
        copies=tuple({*work.copied, *copying.matches(root, settings.config.work.copy_)}),
        secrets=known_secrets(settings),
    )


def _squashed(settings: Settings, work: Work, made: Inspection, found: inspection.Found) -> tuple[Work, Inspection]:
    """Replace the branch's own commits with one that has the same files. What was said of its head holds for that."""
    root, old, branch = settings.root, made.head, f"refs/heads/{work.branch}"
    parents = git.git(root, "merge-base", "--independent", *found.parents).split() if found.parents else []
    new = make_commit(root, f"{old}^{{tree}}", parents, commit_message(settings, work, old, made.start, squash=True))
    if git.commit_of(root, branch) != old:
        raise OverseerError(f"{work.branch} has moved from {old}, whose history holds {found.unclean}", "Try again")
    # Noted first, so that after a kill the new commit is not taken for one that was made by hand.
    change_notes(root, work.task, updates={**load_notes(root, work.task).updates, new: old})
    if (pull := work.shipment.pull) and (remote := push_remote(settings)):
        pushed = git.commit_of(root, remote.ref(str(work.branch)))
        if pushed and git.is_ancestor(root, pushed, old):  # It may be someone else's, which a worker has merged.
            pull = replace(pull, heads=tuple(dict.fromkeys((*pull.heads, pushed))))
            work = save_work(root, replace(work, shipment=replace(work.shipment, pull=pull)))
    keep_heads(root, work, [new])
    git.git(root, "update-ref", "-m", "overseer: squash", branch, new, old)
    with state.transaction(root):
        said = f"{old[:12]} was squashed into {new[:12]}, since its history holds {found.unclean}"
        state.append_event(root, work.key, Event(time.time(), "squashed", said))
        if work.current and work.current.state == "reported" and work.current.head == old:
            work = save_work(root, work.with_assignment(work.current.id, head=new))
        record_committed(root, () if work.is_plan else found.new_tasks)
        change_notes(root, work.task, inspection=(made := replace(made, head=new)))
    return work, made
