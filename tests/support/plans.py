"""Plans, for tests in which the coworkers do their job at once."""

from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan
from lab.settings import load_settings
from observe.status.plans import plan_status
from overseer.plans.showing import live_status
from tests.support.world import wait_until, write


def task(key, **fields):
    return {"key": key, "title": f"Do {key}", "text": f"The text of {key}.", **fields}


def plan_file(world, *tasks, name="plan.yml", **fields):
    return write(world.folder / name, {"title": "Rate limits", "goal": "Stop floods.", **fields, "tasks": list(tasks)})


def await_plan(home, plan, status, other_than=None, timeout=240):
    """Its status, once it is this one. If that is one that asks the Captain, with a case that is not `other_than`."""

    def reached():
        now = plan_status(Scene(load_settings(home)), load_plan(home, plan))
        asked = now.case not in (None, other_than) or now.waits_for == "forge"
        return now if now.status == status and (asked or status not in ("proposed", "awaiting_approval")) else None

    try:
        return wait_until(reached, timeout, every=0.25)
    except AssertionError:
        raise AssertionError(live_status(load_settings(home), load_plan(home, plan))) from None


def by_key(world, role, key, text, attempt=1):
    """Shell for a coworker of the planned task `key`, whose id nobody knows beforehand."""
    write(world.folder / "scripts" / f"{role}-{key}-{attempt}", text + "\n")


def briefs(world, home, plan, key, role="worker"):
    """What each attempt of a role on the planned task `key` was first told."""
    tasks = live_status(load_settings(home), load_plan(home, plan)).tasks
    name = next(each.task for each in tasks if each.key == key).lower()
    return [path.read_text().split("\f")[0] for path in sorted((world.folder / "heard").glob(f"{role}-{name}-*"))]
