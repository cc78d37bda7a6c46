"""A project whose coworkers do their job at once, for tests and benchmarks of the autopilot."""

from pathlib import Path

from lab.cases import load_cases
from lab.settings import load_settings
from lab.work import load_work
from lab.work.handovers import load_handover
from overseer import questions
from overseer.autopilot.why import why
from tests.support.trackers import write_task
from tests.support.world import wait_until, write

COWORKER = str(Path(__file__).with_name("coworker"))


def settings(verify=(("true",),), approval="auto", ship=None, eyes=None, sections=None, **work):
    return {
        "harnesses": {"coworker": {"command": [COWORKER]}},
        "profiles": {"overseer-default": {"harness": "coworker"}},
        "eyes": {"interval": 1, "settle": 0.05, **(eyes or {})},
        "work": {"verify": [list(argv) for argv in verify] or None, **work},
        "ship": {"approval": approval, **(ship or {})},
        **(sections or {}),
    }


def lab_settings(**options):
    """Without what only a project's file may hold."""
    return settings(verify=(), **options) | {"ship": None}


def project(world, *tasks, name="api", **options):
    root = world.repo(name, settings(**options))
    for task in tasks:
        write_task(root, task, f"# Task {task}")
    return root


def script(world, seat, text):
    """Shell for the coworker in `seat`, which may call `usual`, `save FILE [TEXT]`, `report` and `await FILE`."""
    write(world.folder / "scripts" / seat, text + "\n")


def heard(world, seat):
    path = world.folder / "heard" / seat
    return path.read_text().split("\f")[:-1] if path.exists() else []


def standing(root, task):
    return why(load_settings(root), task, timeline=False)


def await_phase(root, task, phase=None, waits_for=None):
    def reached():
        now = standing(root, task)
        return now if phase in (None, now.phase) and waits_for in (None, now.waits_for) else None

    try:
        return wait_until(reached, 120, every=0.2)
    except AssertionError:
        raise AssertionError(why(load_settings(root), task)) from None


def await_end(root, *tasks):
    """Return once the autopilot has let go of each task, with how they ended."""
    for task in tasks:
        try:
            wait_until(lambda task=task: getattr(load_handover(root, task), "state", "") == "ended", 180, every=0.1)
        except AssertionError:
            raise AssertionError(why(load_settings(root), task)) from None
    return [load_handover(root, task).outcome for task in tasks]


def approval(root, task):
    """The task's approval case, once it awaits the Captain."""
    await_phase(root, task, "awaiting_approval", "captain")
    return next(
        case for case in load_cases(root).items if (case.task, case.kind, case.open) == (task, "approval", True)
    )


def answer(root, task, text="yes"):
    return questions.answer(root, approval(root, task).id, text)


def seats(root, task):
    return [each.id for each in load_work(root, task).assignments if each.state != "planned"]


def needs(world, root):
    return [(need["kind"], need["subject"]) for need in world.json("status", cwd=root, code=None)["needs"]]
