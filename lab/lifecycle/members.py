"""Reading a task's place in its plan into its `View`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from lab.lifecycle.heads import holds_merge
from lab.lifecycle.obstacles import in_the_way
from lab.lifecycle.scene import Scene
from lab.lifecycle.view import Blocker, InPlan, View
from lab.plans import part_task
from lab.plans.parts import Member, Order, fix_key, load_made, load_order, load_report
from lab.roots import is_git_top
from lab.system import git
from lab.verifying.results import evidence_of
from lab.work import ASSEMBLY, REVIEWER, Work, load_work
from lab.work.flags import Evidence, in_order
from lab.work.notes import load_notes


def with_plan(scene: Scene, view: View) -> View:
    root, plan = scene.root, view.notes.plan
    order = load_order(root, plan) if plan else None
    if not order:
        return view
    made = load_made(root, order.plan)
    if view.task == part_task(order.plan):
        return _as_part(scene, view, order, made)
    key = next((key for key, task in made.items() if task == view.task), None)
    if not key:
        return view
    whole = load_work(root, part_task(order.plan))
    after = next((task.after for task in order.tasks if task.key == key), ())
    blockers = [_blocker(each) for each in order.elsewhere if each.key in after and each.state != "landed"]
    merged_into = str(whole.base) if whole and whole.shipment.merged else ""
    view = replace(view, plan=InPlan(order, bool(whole and whole.shipment.done_at), merged_into, key in order.held))
    blockers += [Blocker("", "moving", "a change to it awaits the Captain's approval")] * (key in order.held)
    work = view.work
    if work and whole and work.lands_in and not work.closed and _is_lost(scene, work, whole):
        view = replace(view, dropped_from=merged_into or str(work.base))
    return _blocked_by(view, blockers)


def _is_lost(scene: Scene, work: Work, whole: Work) -> bool:
    """Whether a task that landed on its plan's branch is not in what merges, as when that branch was made anew."""
    merge, shipped = work.shipment.merged, whole.shipment.merged
    tip = merge and (shipped.head if shipped else scene.tip_of(f"refs/heads/{whole.branch}"))
    if not (merge and tip) or holds_merge(scene.root, tip, merge):
        return False
    tips = [tip]
    for new, old in reversed([*load_notes(scene.root, whole.task).updates.items()]):  # A rebase or a squash.
        if git.commit_of(scene.root, new) and any(git.is_ancestor(scene.root, new, each) for each in tips):
            tips.append(old)
    return not any(holds_merge(scene.root, each, merge) for each in tips[1:])


def _as_part(scene: Scene, view: View, order: Order, made: Mapping[str, str]) -> View:
    work = view.work
    own = tuple(members(scene, order, made, work))
    wanted = {task.key for task in order.tasks}
    if work and work.upcoming and work.upcoming.role == ASSEMBLY and work.upcoming.reason:
        wanted.add(fix_key(work.upcoming.attempt))
    facts = InPlan(
        order,
        whole=True,
        members=own,
        unmade=not (work and wanted <= made.keys() and is_git_top(work.worktree)),
        tasks_open=any(scene.handover(each.task) for each in own if each.state == "landed"),
        reported=load_report(scene.root, order.plan),
        in_the_way=in_the_way(scene.settings, work, view.heads) if work and view.heads else "",
    )
    waiting = [each for each in (*own, *order.elsewhere) if each.state == "waiting"]
    names = ", ".join(each.name for each in waiting[:5]) + " and more" * (len(waiting) > 5)
    blockers = [Blocker("", "moving", f"it waits for {names} to land")] if waiting else []
    cases = tuple(case for case in view.cases if not case.page.text("plan"))  # Those are for the plan's home to read.
    # Others take turns with the whole for its files. The whole changes none itself, so it waits for nobody's.
    task = replace(view.facts, blockers=tuple(blockers)) if view.facts else None
    evidence = with_members(scene.root, view.evidence, [each.task for each in own]) if view.heads else view.evidence
    return replace(view, plan=facts, cases=cases, facts=task, evidence=evidence)


def with_members(root: Path, whole: Evidence, tasks: Iterable[str]) -> Evidence:
    """Carry the flags of a plan's tasks to the whole, where its own inspection has not found the same."""
    known, carried = {flag.key for flag in whole.flags}, []
    for task in filter(None, tasks):
        flags = (flag for flag in evidence_of(root, load_notes(root, task)).flags if flag.key not in known)
        # What is still so of the kinds that go back to a worker, the whole has itself.
        carried += [replace(flag, summary=f"in {task}, {flag.summary}") for flag in flags if not flag.sends_back]
    return replace(whole, flags=in_order([*whole.flags, *carried]))


def members(scene: Scene, order: Order, made: Mapping[str, str], whole: Work | None) -> Iterator[Member]:
    """Yield the plan's tasks in this project, the planned ones first and then the fixes."""
    planned = {task.key: task for task in order.tasks}
    for key in dict.fromkeys([*planned, *made]):
        name = made.get(key, "")
        task, work = scene.tasks.get(name) if name else None, load_work(scene.root, name) if name else None
        title = planned[key].title if key in planned else task.title if task else key
        member = Member(key, title, order.project, name, planned[key].after if key in planned else ())
        if work and work.shipment.merged and work.lands_in == order.plan and not _awaits_landing(scene, work, whole):
            report = next((each.summary for each in reversed(work.assignments) if each.role != REVIEWER), "")
            commit, checkout = work.shipment.merged.commit or "", str(whole.worktree) if whole else ""
            yield replace(member, state="landed", report=report, commit=commit, checkout=checkout)
        elif name and (_is_given_up(scene, name) or (whole and whole.shipment.merged)):
            yield replace(member, state="cancelled")
        else:
            yield member


def _awaits_landing(scene: Scene, work: Work, whole: Work | None) -> bool:
    return whole is not None and not work.closed and _is_lost(scene, work, whole)


def _is_given_up(scene: Scene, name: str) -> bool:
    """Say whether a plan's task was finished, archived or deleted without landing. One that cannot be read was not."""
    task = scene.tasks.get(name)
    return task.finished or task.place == "archived" if task else scene.tasks.is_done(name) is False


def _blocker(member: Member) -> Blocker:
    if member.state == "cancelled":
        return Blocker("", "hopeless", f"its dependency {member.name} is cancelled")
    return Blocker("", "moving", f"its dependency {member.name} has not landed")


def _blocked_by(view: View, blockers: list[Blocker]) -> View:
    if not view.facts:
        return view
    return replace(view, facts=replace(view.facts, blockers=(*view.facts.blockers, *blockers)))
