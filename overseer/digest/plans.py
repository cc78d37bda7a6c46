"""A plan as one entry of the digest, which stands for all of its tasks."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lab.cases import Case, load_cases
from lab.errors import OverseerError, describe
from lab.hosts.calls import anywhere
from lab.lifecycle.plans import heads_in
from lab.lifecycle.scene import Scene
from lab.plans import part_task, plan_of
from lab.plans.parts import load_made
from lab.plans.reach import part_root
from lab.plans.records import load_plan, recently_ended
from lab.settings import load_settings
from lab.text import count
from lab.work import load_work
from lab.work.findings import refuted
from lab.work.notes import load_notes
from observe.model import PlanStatus
from observe.status.plans import plan_status
from observe.status.spending import with_plan_cost
from overseer.digest.model import Digest, Entry


def ended_since(root: Path, since: float) -> Iterator[PlanStatus]:
    """Yield the plans that were submitted in `root` and have ended, newest first."""
    for plan in filter(None, (load_plan(root, name) for name in reversed(recently_ended(root, since=since)))):
        settings = load_settings(root)
        yield with_plan_cost(settings, plan_status(Scene(settings), plan))


def outcome(plan: PlanStatus) -> str:
    return f"Merged: {_extent(plan)}." if plan.status == "done" else plan.reason


def _extent(plan: PlanStatus) -> str:
    projects = ", ".join(dict.fromkeys(task.project for task in plan.tasks if task.project))
    return count(sum(task.phase != "cancelled" for task in plan.tasks), "task") + f" in {projects}" * bool(projects)


def approval(home: Path, plan: PlanStatus, case: Case, name: str) -> tuple[str, str]:
    """Return what the Captain should know first about one of a plan's approvals, and the command that gives it."""
    heads, command = heads_in(case), f"overseer approve {shlex.quote(name)}"
    if not heads:
        return f"A plan of {_extent(plan)}, not yet begun.", command
    try:
        verdicts = [_verdict(part_root(home, project), plan.id, head) for project, head in heads.items()]
    except (OverseerError, OSError) as error:
        verdicts = [([f"Its review cannot be read: {describe(error)}"], "")]
    warnings = dict.fromkeys(warning for each, _ in verdicts for warning in each)
    reviews = dict.fromkeys(f"Reviewer: {said}" for _, said in verdicts if said)
    reason = " ".join([*warnings, f"{_extent(plan)}.", *reviews])
    return reason, f"{command} --head {','.join(head[:12] for head in heads.values())}"


@anywhere
def _verdict(root: Path, plan: str, head: str) -> tuple[list[str], str]:
    """Return the warnings about one project's part, and what the reviewer of the whole said."""
    work = load_work(root, part_task(plan))
    review = next((each for each in reversed(work.verdicts) if each.head == head), None) if work else None
    assumed = any(case.assumption and case.task and plan_of(root, case.task) == plan for case in load_cases(root).items)
    tasks = [part_task(plan), *load_made(root, plan).values()]
    warnings = ["It rests on an assumption."] * assumed + ["No reviewer has read its last commit."] * (not review)
    warnings += ["A blocking finding was refuted."] * any(refuted(load_notes(root, task).findings) for task in tasks)
    return warnings, review.summary if review else ""


def with_members_marked(digest: Digest) -> Digest:
    """Give each entry about a plan's task that plan's id, provided that the plan has an entry of its own."""
    plans = [entry for entry in (*digest.needs, *digest.done, *digest.running, *digest.failed) if entry.tree]
    if not plans:
        return digest
    members = {(task.project or entry.project, task.task): entry.plan for entry in plans for _, task in entry.tree}

    def owner(entry: Entry) -> str | None:
        own = (each.plan for each in plans if str(entry.task).startswith(part_task(str(each.plan))))
        return entry.plan or (members.get((entry.project, entry.task)) or next(own, None) if entry.task else None)

    return digest.with_sections(lambda name: (replace(entry, plan=owner(entry)) for entry in getattr(digest, name)))
