"""The soak's plans: how the person commissions and answers them, and what must hold of them afterwards."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from lab.cases import load_cases
from tests.support.world import write

_PLANNED = re.compile(r"^plan: *['\"]?(\w+)/([\w.]+)", re.MULTILINE)
_ASKED = re.compile(r"([0-9a-f]{40}) into main of (\w+)")


@dataclass
class Plan:
    """What the person remembers of a plan. Each answer is noted before it is given, since its command may be killed."""

    file: Path
    projects: dict[str, str]
    """The project of each of its tasks, by key."""
    by_planner: bool
    is_refused: bool
    """Whether the first request to merge it gets a no."""
    id: str = ""
    made_unasked: list | None = None
    """The tasks that it had when the person first approved its text."""
    refused_case: str = ""
    approvals: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """For each project and approved head, how many positions its base had had by then."""

    @property
    def command(self):
        """Safe to repeat while the plan is open."""
        return ("plan", "new", f"Submit {self.file}") if self.by_planner else ("plan", "submit", str(self.file))

    @property
    def part(self):
        return f"plan-{self.id}"


def commission(site, random, kinds):
    """Write a plan of two tasks that meet in one project, and one in another project that follows both."""
    number, kind = len(site.plans), random.choice(kinds)
    first, second = random.sample(site.edited, 2) if len(site.edited) > 1 else site.edited * 2
    projects = {"a": first, "b": first, "c": second}
    tasks = [{"key": key, "title": f"Do {key}", "text": f"Kind: {kind}", "project": projects[key]} for key in projects]
    tasks[-1]["after"] = ["a", "b"]
    file = write(site.evidence / f"plan-{number}.yml", {"title": f"Plan {number}", "goal": "Meet.", "tasks": tasks})
    site.plans.append(Plan(file, projects, by_planner=number % 2 == 0, is_refused=number % 3 == 0))


def unshipped(site):
    shipped = site.releases()
    return [plan for plan in site.plans if any((name, plan.part) not in shipped for name in plan.projects.values())]


def made(site, name):
    """The plan, key and file of each task that a plan has made in this project."""
    found = (
        (_PLANNED.search(path.read_text()), path) for path in (site.world.folder / name).glob(".ace-tasks/**/*.s.md")
    )
    return [(mark[1], mark[2], path) for mark, path in found if mark]


def answer(site, case_id):
    """The person's answer to an approval in the lab. None for a plan whose id no command has told them yet."""
    case = next((case for case in load_cases(site.lab).items if case.id == case_id), None)
    plan = next((plan for plan in site.plans if case and plan.id and plan.id == case.page.text("plan")), None)
    if not plan:
        return None
    heads = _ASKED.findall(case.questions[0])
    if not heads and plan.made_unasked is None:
        plan.made_unasked = [key for name in site.edited for owner, key, _ in made(site, name) if owner == plan.id]
    if heads and plan.is_refused and plan.refused_case in ("", case_id):
        plan.refused_case = case_id
        return "no: say more"
    if heads and re.search(r"undoes_base: \w+: (?!in \S+, )", case.page.body):  # Not one task's of another's work.
        return "no: mend undoes_base"
    for head, name in heads:
        plan.approvals[name].setdefault(head, len(site.positions(name)))
    return "yes"


def no_task_made_twice(site):
    found = {name: made(site, name) for name in site.names}
    times = Counter((owner, name, key) for name in found for owner, key, _ in found[name])
    wanted = {(plan.id, name, key) for plan in site.plans for key, name in plan.projects.items()}
    known = {plan.id for plan in site.plans}
    for owner, name, key in sorted(wanted | times.keys()):
        is_wanted = (owner, name, key) in wanted or (owner in known and key.startswith("fix."))
        if times[owner, name, key] != is_wanted:
            yield f"{name}: the task {key} of the plan {owner} was made {times[owner, name, key]} times"
    for plan in site.plans:
        if plan.made_unasked:
            yield f"the plan {plan.id} made {plan.made_unasked} before it was approved"
        if plan.refused_case and not any(owner == plan.id and key.startswith("fix.") for owner, _, key in times):
            yield f"the no to the plan {plan.id} made no task"


def no_base_moved_unapproved(site):
    """A plan's tasks reach a base together, once, and are those of a head that the person had approved before."""
    releases = Counter(site.releases())
    for plan in site.plans:
        for name in set(plan.projects.values()):
            files = [path for owner, _, path in made(site, name) if owner == plan.id]
            tasks = {task_id(path) for path in files}
            moves = [move for move in site.moves(name) if move.tasks & tasks]
            approved = plan.approvals[name].items()
            for move in moves:
                earlier = (site.tasks_in(name, head) for head, positions in approved if positions <= move.position)
                if not any(move.tasks == brought & tasks for brought in earlier):
                    yield f"{name}: main moved to {move.commit} with {sorted(move.tasks)}, which nobody had approved"
            if [move.tasks for move in moves] != [tasks] or releases[name, plan.part] != 1:
                merges = [sorted(move.tasks) for move in moves]
                yield f"{name}: {plan.part} was merged as {merges}, and released {releases[name, plan.part]} times"
            yield from (f"{path} is not done" for path in files if "status: done" not in path.read_text())
            trees = (site.world.folder / f"{name}.worktrees" / each for each in (plan.part, *tasks))
            yield from (f"{tree} is not pruned" for tree in trees if tree.exists())


def task_id(path):
    return re.search(r"^id: *['\"]?([\w.-]+)", path.read_text(), re.MULTILINE)[1]
