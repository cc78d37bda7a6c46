"""A lab's budgets in dollars cover its hosts."""

from lab import runs
from lab.runs import courier
from tests.support import autopilot as auto
from tests.support.agents import scripted
from tests.support.hosts import lab_with
from tests.support.trackers import write_task
from tests.support.usage import append, call
from tests.support.world import wait_until


def test_what_each_machine_spends_counts_against_the_days_budget_on_both(world, box):
    api, web = box.repo("api", scripted()), world.repo("web", scripted())
    settings = {"work": {"max_usd_per_day": 5}, "prices": {"own": {"input": 3, "output": 0}}}
    lab = lab_with(world, {"box": [api]}, ["web"], settings=settings | {"eyes": {"enabled": False}})
    world.run("start", "--reconcile", cwd=lab)
    for root in (api, web):
        write_task(root, "t1")
        append(runs.latest(root), call(model="own", input=10**6))

    def is_refused(task):
        done = world.run("work-on", "--task", task, "--dry-run", cwd=lab, code=None)
        return "the lab has spent its budget of $5.00" in done.stdout + done.stderr

    wait_until(lambda: is_refused("api/t1") and is_refused("web/t1"), 120, every=1)
    assert auto.needs(world, lab).count(("budget_spent", "work.max_usd_per_day")) == 1


def test_a_task_on_a_host_has_the_labs_budget(world, box):
    api = box.repo("api", scripted())
    write_task(api, "t1")
    lab = lab_with(world, {"box": [api]}, settings={"work": {"max_usd_per_task": 2}, "eyes": {"enabled": False}})
    world.run("work-on", "--task", "api/t1", cwd=lab)
    append(runs.latest(api, "worker-t1-1"), call(usd=2))
    world.run("send", "api/worker-t1-1", "Go on", cwd=lab)
    assert "work.max_usd_per_task" in world.json("why", "api/t1", cwd=lab)["reason"]
    assert not (runs.latest(api, "worker-t1-1").folder / courier.STEERED).exists()
