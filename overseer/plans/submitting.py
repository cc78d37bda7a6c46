"""`plan new` and `plan submit`: making a plan, or a revision of one."""

import posixpath
import random
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import translate
from pathlib import Path

from lab import runs
from lab.callers import calling_run, current_caller
from lab.errors import OverseerError
from lab.formats.editing import render
from lab.hosts.calls import anywhere, at_project
from lab.lifecycle.look_at_plan import is_another_plan, look_at_plan, read_draft
from lab.lifecycle.plans import PlanView
from lab.lifecycle.scene import Scene
from lab.plans import part_task, plan_of, planner_task
from lab.plans.reach import part_root, project_ids
from lab.plans.records import Plan, editable_copy, hold_plans, load_plan, open_plans, save_plan
from lab.plans.text import MAX_BYTES, Draft, parse, shared_files
from lab.remote_roots import HostDown
from lab.roots import is_git_top, is_lab, make_state_dir
from lab.settings import Settings
from lab.system import git
from lab.system.files import make_folders, write_whole
from lab.tasks import load_tasks
from lab.tasks.changes import set_status
from lab.text import one_line, suggest
from lab.work import work_of_seat
from overseer.plans.planner import MOST_CHECKOUTS


def with_goal(root: Path, goal: str, projects: Sequence[str]) -> Plan:
    """The plan that `plan new` makes, unsaved. The same goal again is the same plan, while that is open."""
    _refuse_no_project(root)
    if not goal.strip() or len(goal.encode(errors="replace")) > MAX_BYTES or "\0" in goal:
        raise OverseerError(f"a goal must hold some text, and at most {MAX_BYTES:,} bytes")
    known = project_ids(root)
    for name in projects:
        if name not in known:
            raise OverseerError(f"there is no project '{one_line(name, 80)}' here", suggest(name, known))
    if len(projects or known) > MOST_CHECKOUTS:
        cause = f"a planner reads at most {MOST_CHECKOUTS} projects"
        raise OverseerError(cause, "Name those that the goal concerns, each with --project")
    goal, chosen = goal.strip().encode(errors="replace").decode(), tuple(dict.fromkeys(projects))
    same = (plan for plan in open_plans(root) if (plan.goal, plan.projects) == (goal, chosen))
    return next(same, None) or replace(_new(root), goal=goal, projects=chosen, planners=1, awaits_planner=True)


def with_text(settings: Settings, text: str, path: Path | None, revises: Plan | None, keep_copy: bool = False) -> Plan:
    """The plan that `plan submit` makes or revises, unsaved. With `keep_copy` or no `path`, edits go to a copy."""
    root = settings.root
    _refuse_no_project(root)
    draft = read_draft(settings, text, path or Path("the plan"))
    for project in draft.projects:
        part_root(root, project)
    plan = revises or _earlier(settings, text, path, draft) or _new(root)
    if plan.text.strip() == text.strip() and not plan.awaits_planner:
        return plan
    if problem := _open_to_change(settings, plan).why_not(draft) if plan.draft or plan.cancelled else "":
        raise OverseerError(problem)
    # A planner's change leaves the Captain's own file as it is, and a later edit to that file still counts.
    keeps_file = bool(keep_copy and plan.draft and plan.file != str(editable_copy(root, plan.id)))
    file = plan.file if keeps_file else str(path if path and not keep_copy else editable_copy(root, plan.id))
    return replace(
        plan,
        amended_from=(plan.amended_from or plan.text) if plan.draft not in (None, draft) else "",
        refused_text=(plan.refused_text or plan.text) if keeps_file else "",
        text=text,
        file=file,
        previous=plan.text,
        warnings=(*_missing_files(root, draft), *shared_files(draft.tasks)),
        awaits_planner=False,
        round=plan.round + 1,
        unclear="",
    )


def with_wish(settings: Settings, plan: Plan, wish: str) -> Plan:
    """The plan once `plan amend` has asked a planner to change it, unsaved."""
    if not wish.strip() or "\0" in wish:
        raise OverseerError("say what is to change")
    _open_to_change(settings, plan)
    if plan.awaits_planner and plan.objections[-1:] == (wish.strip(),):
        return plan
    wishes = (*plan.objections, wish.strip())
    return replace(plan, objections=wishes, planners=plan.planners + 1, awaits_planner=True, round=plan.round + 1)


def _open_to_change(settings: Settings, plan: Plan) -> PlanView:
    view = look_at_plan(Scene(settings), plan)
    if plan.cancelled or plan.ended_at or view.merged or view.is_approved:
        state = "cancelled" if plan.cancelled else "merged, or is being merged"
        raise OverseerError(f"the plan {plan.id} is {state}, and takes no change", "Make a new one")
    return view


def reverting_plan(settings: Settings, plan: Plan, dry_run: bool) -> Plan:
    """Make the plan that undoes a merged one, last project first. Only its merge awaits an approval."""
    root, part = settings.root, part_task(plan.id)
    with nullcontext() if dry_run else hold_plans(root):
        view = look_at_plan(Scene(settings), plan)
        if not (plan.draft and view.merged) or (view.unmerged and not plan.cancelled):
            remedy = f"To give it up, run `overseer plan cancel {plan.id}`"
            raise OverseerError(f"the plan {plan.id} is not merged, so it cannot be reverted", remedy)
        title, goal = one_line(f"Revert: {plan.draft.title}", 200), f"Undo the plan {plan.id}, and keep all later work."
        tasks = [
            {"key": f"undo-{number}", "title": title, "text": goal, "reverts": part, "project": project or None}
            for number, project in enumerate(reversed(view.merged), 1)
        ]
        text = f"title: {render(title)}\ngoal: {render(goal)}\ntasks:\n" + "".join(f"  - {render(x)}\n" for x in tasks)
        new = with_text(settings, text, None, None)
        new = replace(new, draft=new.draft or parse(text, Path(new.file), project_ids(root), len(tasks)))
        return new if dry_run else keep(root, new)


def keep(root: Path, plan: Plan) -> Plan:
    """Save a plan whose text may be new. The caller holds the plans."""
    if plan.file == str(editable_copy(root, plan.id)):
        make_state_dir(root)
        make_folders(editable_copy(root, "").parent)
        write_whole(Path(plan.file), plan.text, durable=True)
    return save_plan(root, plan)


def planners_plan() -> tuple[Path, Plan] | None:
    """Return the home and the plan of the caller if it is a planner, and otherwise None."""
    run = calling_run()
    found = work_of_seat(run.root, run.seat) if run and run.seat != runs.OVERSEER else None
    name = plan_of(run.root, found[0].task) if run and found else None
    plan = load_plan(run.root, name) if run and name else None
    if not (run and found and plan and found[0].task == planner_task(plan.id, plan.planners)):
        return None
    return run.root, plan


def dismiss_planner(root: Path, plan: Plan) -> None:
    """Cancel the task of a planner whose answer is no longer wanted."""
    task = load_tasks(root, private=True).by_id.get(planner_task(plan.id, plan.planners))
    if task and not task.finished:
        set_status(root, task, "cancelled")


def _refuse_no_project(root: Path) -> None:
    if not (project_ids(root) if is_lab(root) else is_git_top(root)):
        cause = "this lab has no project" if is_lab(root) else f"{root} is not a git repository"
        raise OverseerError(cause, "Run this in a project, or in a lab that lists some")


def _new(root: Path) -> Plan:
    while True:  # A digit among consonants spells no word, and YAML takes it for no number.
        letters = random.SystemRandom()
        name = "".join(
            letters.choice(each) for each in ("bcdfghjkmnpqrstvwxz", "23456789", *["bcdfghjkmnpqrstvwxz"] * 3)
        )
        if not load_plan(root, name):
            return Plan(name, time.time(), "overseer" if current_caller().kind == "overseer" else "captain", round=0)


def _earlier(settings: Settings, text: str, path: Path | None, draft: Draft) -> Plan | None:
    """The open plan with this very text, else the one that was submitted from this file."""
    plans = [plan for plan in open_plans(settings.root) if not plan.cancelled]
    same = next((plan for plan in plans if plan.text.strip() == text.strip()), None)
    if same or not path:
        return same
    for plan in plans:
        if plan.file == str(path) and not plan.heads:
            try:
                if not is_another_plan(read_draft(settings, plan.text, path), draft):
                    return plan
            except OverseerError:  # The lab's projects have changed since, and this mends it.
                return plan
    return None


def _missing_files(home: Path, draft: Draft) -> Iterator[str]:
    for project in draft.projects:
        wanted = [(task.key, file) for task in draft.tasks if task.project == project for file in task.files]
        try:
            missing = at_project(home, project, _untracked, [file for _, file in wanted]) if wanted else []
        except HostDown:
            yield f"The files of {project} were not checked: its host cannot be reached."
            continue
        for key, file in wanted:
            if file in missing:
                yield f"{key} names {one_line(file, 200)}, which is not in the repository."


@anywhere
def _untracked(home: Path, project: str, files: list[str]) -> list[str]:
    root = part_root(home, project)
    if not is_git_top(root):
        return []
    tracked = git.git(root, "ls-files", "-z").split("\0")[:-1]
    known, inner = {".", *tracked}, set(tracked)
    while inner := {path.rpartition("/")[0] for path in inner} - known - {""}:
        known |= inner

    def matches_some(file: str) -> bool:
        if not any(sign in file for sign in "*?["):
            return False
        covers = re.compile(translate(f"{posixpath.normpath(file).lstrip('/')}/*")).match
        return any(covers(f"{each}/") for each in tracked)

    return [file for file in files if posixpath.normpath(file) not in known and not matches_some(file)]
