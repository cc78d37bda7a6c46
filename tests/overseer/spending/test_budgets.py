"""Past a budget nothing is launched or woken, the files stay, and the Captain has one need."""

import json
import time

import pytest

from lab import membership, runs
from lab.capacity import budgets
from lab.settings import load_settings
from lab.work import Assignment, Work, save_work
from overseer import questions
from tests.support import autopilot as auto
from tests.support.agents import await_agent
from tests.support.autopilot import await_end, await_phase, heard, needs, project, script, seats
from tests.support.eyes import let_the_eyes_look
from tests.support.spending import UNTIL_INTERRUPTED, spend
from tests.support.trackers import write_task
from tests.support.usage import append, call, past_run
from tests.support.world import wait_until

NOTIFY = {"notify": {"command": ["sh", "-c", 'cat >> "$TEST_WORLD/notices"']}}


def notices(world):
    path = world.folder / "notices"
    return [json.loads(line)["kind"] for line in path.read_text().splitlines()] if path.exists() else []


@pytest.mark.slow
def test_a_task_is_warned_of_then_interrupted_and_gives_up_its_slot_until_a_retry(world):
    root = project(world, "t1", "t2", max_usd_per_task=1, max_active=1, max_attempts=1, sections=NOTIFY)
    first = spend(0.8, context=50, context_limit=200)
    script(world, "worker-t1-1", f"echo half > draft.txt; {first}; await more; {spend(0.3)}; {UNTIL_INTERRUPTED}")
    script(world, "worker-t1-2", f"save draft.txt whole; {spend(0.5, context=90, context_limit=200)}; report")
    world.run("run", "t1", "t2", cwd=root)
    wait_until(lambda: notices(world) == ["budget_low"], 60)
    page = world.run("status", cwd=root).stdout
    assert "t1 has used $0.80 of its budget of $1.00: 80% or more" in page and "25%" in page
    assert needs(world, root) == []

    (world.folder / "more").touch()
    assert await_end(root, "t2") == ["done"]
    assert needs(world, root) == [("budget_spent", "t1")] and len(heard(world, "worker-t1-1")) == 1
    assert (world.folder / "api.worktrees/t1/draft.txt").read_text() == "half\n"
    assert "Would allow it $1.00" in world.json("retry", "--task", "t1", "--dry-run", cwd=root)["message"]
    assert auto.standing(root, "t1").next == "overseer retry --task t1"

    assert "may use $1.00 beyond the $1.10" in world.json("retry", "--task", "t1", cwd=root)["message"]
    assert await_end(root, "t1") == ["done"]
    assert notices(world) == ["budget_low", "budget_spent"]
    record = world.json("record", "--task", "t1", cwd=root)
    assert record["cost"]["usd"] == world.json("cost", cwd=root)["total"]["usd"] == 1.6
    assert "worker-t1-2: $0.50, context 45%" in world.run("record", "--task", "t1", cwd=root).stdout


@pytest.mark.slow
def test_an_answer_waits_for_the_budget_and_its_wake_then_holds_it_whole(world):
    root = project(world, "t1", max_usd_per_task=1)
    script(world, "worker-t1-1", f"overseer hitl ask 'Which port?' && {spend(1)}")
    script(world, "worker-t1-1.next", f"usual; {spend(1)}")
    world.run("work-on", "--task", "t1", cwd=root)
    wait_until(lambda: ("budget_spent", "t1") in needs(world, root))
    [case] = [subject for kind, subject in needs(world, root) if kind == "question"]
    answer = "Use 8080. " + "It is free. " * 50 + 'Yes.\nSay "why".'
    questions.answer(root, case, answer)
    let_the_eyes_look(root, 3)
    assert len(heard(world, "worker-t1-1")) == 1 and needs(world, root) == [("budget_spent", "t1")]

    assert world.json("retry", "--task", "t1", cwd=root)["assignment"] == "worker-t1-1"
    assert json.dumps(answer) in wait_until(lambda: heard(world, "worker-t1-1")[1:])[0]
    await_agent(root, "idle", "worker-t1-1")
    world.run("process-reports", cwd=root)
    refused = world.run("handoff", "--task", "t1", cwd=root, code=1)
    assert "work.max_usd_per_task" in refused.stdout + refused.stderr and seats(root, "t1") == ["worker-t1-1"]


@pytest.mark.slow
def test_a_message_waits_for_the_budget(world):
    root = project(world, "t1", max_usd_per_task=1)
    script(world, "worker-t1-1", spend(1))
    world.run("work-on", "t1", cwd=root)
    wait_until(lambda: ("budget_spent", "t1") in needs(world, root))
    world.run("send", "worker-t1-1", "Go on", cwd=root)
    let_the_eyes_look(root, 3)
    assert len(heard(world, "worker-t1-1")) == 1
    world.run("retry", "t1", cwd=root)
    wait_until(lambda: "Go on" in "".join(heard(world, "worker-t1-1") + heard(world, "worker-t1-2")))


@pytest.mark.slow
def test_a_labs_day_holds_every_project_with_one_need_and_raising_it_lets_them_go_on(world):
    api, web = project(world, "t1", approval="captain"), project(world, "t2", name="web")
    settings = auto.lab_settings(max_usd_per_day=2, sections=NOTIFY)
    lab = world.lab("api", "web", settings=settings)
    script(world, "worker-t1-1", f"{spend(0.5, context=10, context_limit=100)}; {UNTIL_INTERRUPTED}")
    script(world, "worker-t1-1.next", "usual")
    script(world, "worker-t2-1", f"{spend(1.5)}; usual")
    world.run("start", "--reconcile", cwd=lab)
    world.run("run", "t1", cwd=lab)
    wait_until(lambda: world.json("cost", cwd=lab)["total"]["usd"] == 0.5, 60)
    world.run("run", "t2", cwd=lab)
    await_agent(api, "idle", "worker-t1-1")
    await_phase(web, "t2", "queued", "time")
    write_task(api, "t3")
    let_the_eyes_look(api, 3)
    assert needs(world, lab) == needs(world, web) == [("budget_spent", "work.max_usd_per_day")]
    assert wait_until(lambda: notices(world)) == ["budget_spent"]
    assert seats(web, "t2") == ["worker-t2-1"] and not any("task:t3" in text for text in heard(world, "overseer"))
    assert "does not lift a budget" in world.run("eyes", "resume", cwd=lab).stdout
    assert "budget" in world.json("start", "--restart", "api", "--yes", cwd=lab, code=1)["message"]
    assert runs.latest(api).process.alive()

    world.settings(lab, auto.lab_settings(max_usd_per_day=20, sections=NOTIFY))
    assert "cost: $0.50 at list prices; context: worker 10%" in auto.approval(api, "t1").page.body
    assert "interrupted because a budget was spent" in heard(world, "worker-t1-1")[1]
    assert seats(api, "t1") == ["worker-t1-1", "reviewer-t1-1"] and await_end(web, "t2") == ["done"]
    wait_until(lambda: any("task:t3" in text for text in heard(world, "overseer")))


def test_a_day_is_the_last_24_hours_and_opens_when_enough_has_dropped_out(world):
    root, now = world.repo("api", {"work": {"max_usd_per_day": 5}}), time.time()
    spent = {25: 100, 20: 1, 10: 2, 1: 3}
    append(past_run(root), *(call(usd=usd, at=now - hours * 3600) for hours, usd in spent.items()))
    [budget] = budgets.day_budgets(load_settings(root))
    assert (budget.used, budget.spent, budget.until) == (6, True, now - 10 * 3600 + 86400)
    assert [charge.usd for charge in budgets.last_day(load_settings(root))] == [1, 2, 3]


def test_a_model_with_no_price_is_a_need_only_under_a_budget(world):
    root = world.repo("api")
    run = past_run(root)
    (run.folder / "stopped").touch()
    append(run, call(model="own", input=10**6))
    assert needs(world, root) == []
    world.settings(root, {"work": {"max_usd_per_day": 5}})
    assert needs(world, root) == [("unpriced", "own")]
    world.settings(root, {"work": {"max_usd_per_day": 5}, "prices": {"own": {"input": 5, "output": 0}}})
    assert needs(world, root) == [("budget_spent", "work.max_usd_per_day")]


def test_a_project_has_its_labs_limit_for_a_task_unless_it_sets_one_and_a_typo_lifts_none(world):
    lab, root = world.lab("api", settings={"work": {"max_usd_per_task": 2}}), world.folder / "api"
    membership.join(root, lab)
    work = Work("t", "t", False, root, "b", "main", "c", ("worker",), (Assignment("worker-t-1", "worker", 1, "r"),))
    assert budgets.task_budget(load_settings(root), work).limit == 2
    world.settings(lab, {"work": {"max_usd_per_task": "two"}})
    assert budgets.task_budget(load_settings(root), work).limit == 2
    world.settings(root, {"work": {"max_usd_per_task": 7}})
    assert budgets.task_budget(load_settings(root), work).limit == 7


def test_by_default_coworkers_have_budgets_which_none_lifts_and_the_overseer_has_none(world):
    root = world.repo("api")
    work = Work("t", "t", False, root, "b", "main", "c", ("worker",), (Assignment("worker-t-1", "worker", 1, "r"),))
    save_work(root, work)
    for seat, usd in (("worker-t-1", 21), ("worker-u-1", 80), (runs.OVERSEER, 500)):
        append(past_run(root, seat), call(usd=usd), call(model="own", input=10**6))
    task, (day,) = budgets.task_budget(load_settings(root), work), budgets.day_budgets(load_settings(root))
    assert [(each.limit, each.used, each.unpriced) for each in (task, day)] == [(20, 21, ()), (100, 101, ())]
    assert task.spent and day.spent and budgets.budgets_over(load_settings(root), runs.OVERSEER) == []
    world.settings(root, {"work": {"max_usd_per_task": "none", "max_usd_per_day": "none"}})
    assert (budgets.task_budget(load_settings(root), work), budgets.day_budgets(load_settings(root))) == (None, [])
