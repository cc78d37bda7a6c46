"""Plans, for tests in which the coworkers do their job at once."""

from lab.cases import load_cases
from lab.lifecycle.scene import Scene
from lab.plans.records import load_plan
from lab.settings import load_settings
from lab.tasks import load_tasks
from observe.status.plans import plan_status
from overseer.plans.showing import live_status
from tests.support.world import wait_until, write

MERGE_IT_IN = (
    """git merge "$(sed -n 's/.*`git merge \\([0-9a-f]*\\)`.*/\\1/p' "$TEST_WORLD/heard/$seat" | head -1)"; """
)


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
    name = (next(each.task for each in tasks if each.key == key) or "none-yet").lower()
    return [path.read_text().split("\f")[0] for path in sorted((world.folder / "heard").glob(f"{role}-{name}-*"))]


def case(root, name):
    return next(each for each in load_cases(root).items if each.id == name)


def eventful_night(world, lab, api):
    """Approve six tasks in `api` and `web`, which meet a rejection, a conflict and a reboot.

    Returns the plan's id, and the case that asks for its merge.
    """
    tasks = [task("client", project="web", after=["reply"]), task("docs", project="web")]
    tasks += [task(key, project="api") for key in ("count", "store")]
    tasks += [task("reply", project="api", after=["count", "store"]), task("page", project="web", after=["docs"])]
    by_key(world, "reviewer", "docs", "report error 'It lacks an example.'")
    by_key(world, "worker", "count", "await store-began; save shared.txt; report success 'Counts in limits.py.'")
    by_key(world, "worker", "store", 'touch "$TEST_WORLD/store-began"; await count-landed; save shared.txt; report')
    by_key(world, "worker", "store", MERGE_IT_IN + "save shared.txt both; report", attempt=2)
    by_key(world, "worker", "reply", "await rebooted; usual")

    submitted = world.json("plan", "submit", plan_file(world, *tasks), cwd=lab)
    plan = submitted["id"]
    assert (submitted["status"], load_tasks(api).by_id) == ("proposed", {})
    world.run("hitl", "answer", submitted["case"], "yes", cwd=lab)
    wait_until(lambda: world.git(api, "show", f"overseer/plan-{plan}:shared.txt", check=False), 240, every=0.25)
    write(world.folder / "count-landed", "")
    wait_until(lambda: briefs(world, lab, plan, "reply"), 240, every=0.5)
    assert "└─ web/" in world.run("status", cwd=lab).stdout
    world.end()
    write(world.folder / "rebooted", "")
    world.run("advance", cwd=lab)

    return plan, case(lab, await_plan(lab, plan, "awaiting_approval").case)
