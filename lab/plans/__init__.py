"""Plans: a goal of several tasks that land on one branch in each project, and reach the base with one approval.

A plan lives in its home, which is the lab or project where it was submitted. Each project that it touches holds a
*part*: a private task, `plan-<id>`, whose branch is the plan's. The home sends each part an `Order`, and reads its
`Report`. Nothing else passes between them.
"""

from pathlib import Path

from lab.repository import PLAN_BRANCH


def plan_of(root: Path, task_id: str) -> str | None:
    """The id of the plan that a task belongs to. That includes its planner's task and its parts."""
    from lab.work.notes import load_notes  # It loads the forges' models, which a start does not need.

    return load_notes(root, task_id).plan


def part_task(plan: str) -> str:
    return f"plan-{plan}"


def planner_task(plan: str, number: int) -> str:
    return f"plan-{plan}-draft{number}"


def branch_of(plan: str) -> str:
    return PLAN_BRANCH + plan
