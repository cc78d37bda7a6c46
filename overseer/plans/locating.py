"""Finding a plan by its id, and its tasks."""

import re
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.hosts.calls import anywhere, on_hosts
from lab.plans import part_task, planner_task
from lab.plans.reach import hear, part_root
from lab.plans.records import Plan, load_plan
from lab.remote_roots import Elsewhere
from lab.text import one_line
from overseer.addressing import lab_hosts, lab_roots

_ID = re.compile(r"[b-z]\d[b-z]{3}")


def homes(here: Path) -> dict[Path, str]:
    """The roots whose plans can be named from here, with their ids: this one, its projects, and its lab."""
    lab = membership.lab_of(here)
    return lab_roots(here) | ({lab: ""} if lab else {})


def locate_plan(here: Path, name: str) -> tuple[Path, Plan] | None:
    """`name` is a plan's id, with or without `plan-` before it. Raises Elsewhere if its home is on a host."""
    wanted = name.strip().lower().removeprefix("plan-")
    if not (len(wanted) == 5 and wanted.isalnum()):
        return None
    found = ((root, load_plan(root, wanted)) for root in homes(here))
    located = next(((root, plan) for root, plan in found if plan), None)
    if not located and _ID.fullmatch(wanted):
        for host, answer in on_hosts(here, lab_hosts(here), _has_plan, wanted).items():
            if answer is True:
                raise Elsewhere(here, host)
    return located


@anywhere
def _has_plan(lab: Path, plan: str) -> bool:
    return any(load_plan(root, plan) for root in lab_roots(lab))


def find_plan(here: Path, name: str) -> tuple[Path, Plan]:
    found = locate_plan(here, name.rpartition("/")[2])
    if not found:
        raise OverseerError(f"there is no plan '{one_line(name, 80)}'", "See `overseer plan list`")
    return found


def tasks_of_plan(home: Path, name: str) -> tuple[list[tuple[str, Path, str]], bool]:
    """List a plan's planners, tasks and parts, each with a label and its root; and say whether the plan goes on."""
    plan = load_plan(home, name)
    assert plan
    found = [("planner: ", home, planner_task(name, number + 1)) for number in range(plan.planners)]
    projects = {project: part_root(home, project) for project in (plan.draft.projects if plan.draft else ())}
    for project, root in projects.items():
        report, where = hear(home, project, name).report, f"{project}/" if project else ""
        found += [(f"{where}{each.key}: ", root, each.task) for each in (report.members if report else ()) if each.task]
    found += [(f"{project or name}, the whole: ", root, part_task(name)) for project, root in projects.items()]
    return found, not plan.ended_at
