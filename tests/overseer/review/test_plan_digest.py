"""A plan in the digest."""

import shlex

import pytest

from lab.plans.parts import load_report
from tests.support.autopilot import project
from tests.support.plans import await_plan, by_key, plan_file, task
from tests.support.world import wait_until, write


@pytest.mark.slow
def test_a_plan_is_one_entry_from_its_proposal_to_its_merge(world):
    _, web = (project(world, name=name) for name in ("api", "web"))
    lab = world.lab("api", "web")
    by_key(world, "worker", "count", "await go; save limits.py 'LIMIT = 5'; report")
    by_key(world, "worker", "wait", "save client.js 'if (a<b) retry()'; report")
    path = plan_file(world, task("count", project="api"), task("wait", project="web"))
    plan = world.json("plan", "submit", path, cwd=lab)["id"]

    def digest(*options):
        return world.run("digest", *options, cwd=lab).stdout

    def approve(code=0, edit=str):
        (need,) = world.json("digest", cwd=lab)["needs"]
        assert (need["plan"], need["title"]) == (plan, "Rate limits")
        world.run(*shlex.split(edit(need["command"]))[1:], cwd=lab, code=code)

    assert f"overseer plan show {plan}" in digest() and "The text of count." in digest("--format", "html")
    approve()
    wait_until(lambda: any(each.state == "landed" for each in getattr(load_report(web, plan), "members", ())), 240)
    night = digest()
    assert "1 of its 2 tasks has landed" in night
    assert "Nothing needs you, 0 done, 1 running." in night and night.count("Do wait") == 1

    write(world.folder / "go", "")
    await_plan(lab, plan, "awaiting_approval")
    morning, page = digest(), digest("--format", "html")
    assert "1 needs you, 0 done.\n" in morning and "2 tasks in api, web. Reviewer: Done." in morning
    assert "+LIMIT = 5" in page and "+if (a&lt;b) retry()" in page
    approve(code=1, edit=lambda command: command.rpartition(",")[0] + ",0123456789ab")
    approve()

    await_plan(lab, plan, "done")
    merged = digest()
    assert "Nothing needs you, 1 done.\n" in merged and "Merged: 2 tasks in api, web." in merged
    assert {each["plan"] for each in world.json("digest", cwd=lab)["done"]} == {plan}
