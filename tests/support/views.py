"""Views of a task that are written down by hand, for tests of `decide` that need no tmux, git or file."""

from dataclasses import replace
from pathlib import Path

from lab.cases import case_of
from lab.formats import editing, frontmatter
from lab.jobs import Job
from lab.lifecycle.view import Condition, Coworker, Heads, TaskFacts, View
from lab.settings.sections import Config
from lab.work import Assignment, Work
from lab.work.handovers import Handover

NOW = 10_000.0
HANDED = Handover("t1", False, "captain", 1, 1)
OPEN = TaskFacts("in-progress", "text")


def config(approval="captain", steps=(), **work):
    steps = [{"name": name, "command": ["true"]} for name in steps]
    return Config.model_validate(
        {"work": {"verify": [["true"]], **work}, "ship": {"approval": approval, "steps": steps}}
    )


def job(status, name="verify", **more):
    failure = "it exited with 1" * (status == "failed")
    return Job(Path(name), status, [["true"]], failure, None if status == "running" else NOW - 1, **more)


def case(name, answer="", **fields):
    header = {"id": name, "title": name, "kind": "approval", "task": "t1", "answer": answer or None, **fields}
    return case_of(frontmatter.parse(editing.compose(header, ""), f"/{name}.hitl.s.md"))


def work(*states, head="a", **changes):
    """Each state is written as `ROLE:STATE`."""
    assignments = []
    for role, state in (each.split(":") for each in states):
        attempt = 1 + sum(each.role == role for each in assignments)
        said = {"head": head, "summary": "Done."} if state in ("reported", "succeeded") else {}
        reason = "It was sent back." * (state == "planned" and role == "worker" and attempt > 1)
        assignments.append(Assignment(f"{role}-t1-{attempt}", role, attempt, "r", state, reason, **said))
    record = Work("t1", "A task", False, Path("t1"), "overseer/t1", "main", "0", ("worker", "reviewer"))
    return replace(record, assignments=tuple(assignments), **changes)


def queued(**changes):
    return View(**{"task": "t1", "facts": OPEN, "handover": HANDED, **changes})


def working(status="live", since=NOW - 60, attempts=1, **coworker):
    states = ["worker:failed"] * (attempts - 1)
    agent = Coworker(Condition(status, "of its state", since), **coworker)
    return queued(work=work(*states, "worker:reserved", "reviewer:planned"), progress="confirmed", coworker=agent)


def reviewed(heads=(), **changes):
    record, at = work("worker:succeeded", "reviewer:succeeded"), Heads("a", "a", "0", "a")
    known = {"work": record, "progress": "succeeded", "heads": replace(at, **dict(heads)), "verify": job("passed")}
    return queued(**known | {"trial": None if dict(heads).get("behind") else job("passed")} | changes)


def having(view, assignment, **changes):
    return replace(view, work=view.work.with_assignment(assignment, **changes))
