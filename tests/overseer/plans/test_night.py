"""A plan goes from its approval to its merge with no other action by the Captain."""

import pytest

from lab.cases import load_cases
from lab.tasks import load_tasks
from lab.work import load_work
from tests.support.autopilot import await_phase, heard, needs, project, script
from tests.support.plans import await_plan, briefs, by_key, case, eventful_night, plan_file, task
from tests.support.work import commit
from tests.support.world import wait_until, write

RELEASE = {"steps": [{"name": "release", "command": ["sh", "-c", 'echo "$OVERSEER_PROJECT" >>"$TEST_WORLD/released"']}]}


@pytest.mark.slow
def test_six_tasks_in_two_repositories_with_a_rejection_a_conflict_and_a_reboot_take_two_actions(world):
    api, web = (project(world, name=name, ship=RELEASE, critical_paths=["shared.txt"]) for name in ("api", "web"))
    lab = world.lab("web", "api")
    before = [world.git(root, "rev-parse", "main") for root in (api, web)]

    plan, asked = eventful_night(world, lab, api)
    assert [world.git(root, "rev-parse", "main") for root in (api, web)] == before
    assert needs(world, lab) == [("approval", asked.id)]
    heads = [world.git(root, "rev-parse", f"overseer/plan-{plan}") for root in (api, web)]
    assert asked.questions[0].startswith(f"Merge {heads[0]} into main of api, then {heads[1]} into main of web?")
    assert asked.context.count(": Do ") == 6 and "guarded_path: api: shared.txt" in asked.context
    assert [part["head"] for part in world.json("diff", plan, cwd=lab)["parts"]] == heads
    reply, client = briefs(world, lab, plan, "reply")[0], briefs(world, lab, plan, "client")[0]
    assert "Stop floods." in reply and "Counts in limits.py." in reply and "The text of count" not in reply
    assert str(load_work(api, f"plan-{plan}").worktree) in client
    world.run("approve", plan, "--head", heads[1][:8], cwd=lab)

    await_plan(lab, plan, "done")
    assert [world.git(root, "rev-parse", "main") for root in (api, web)] == heads
    assert sorted((world.folder / "released").read_text().split()) == [str(api), str(web)]
    for root in (api, web):
        assert [each.status for each in load_tasks(root).by_id.values()] == ["done"] * 3
        assert world.git(root, "branch", "--format=%(refname:short)") == "main"
    assert sum(bool(each.answer) for root in (lab, api, web) for each in load_cases(root).items) == 2
    assert needs(world, lab) == []


@pytest.mark.slow
def test_a_no_becomes_one_fix_task_and_a_commit_by_hand_needs_only_the_approval(world):
    root = project(world, setup=[["touch", ".git-ready"]], disposable=[".git-ready"], ship={"method": "squash"})
    write(root / ".git/info/exclude", ".git-ready\n")
    plan = world.json("plan", "submit", plan_file(world, task("count")), cwd=root)["id"]
    commit(world, root, "meanwhile.txt")
    world.run("approve", plan, cwd=root)
    first = await_plan(root, plan, "awaiting_approval").case
    moved = commit(world, root, "later.txt")
    world.run("hitl", "answer", first, "no: call it widget", cwd=root)

    second = await_plan(root, plan, "awaiting_approval", other_than=first)
    assert [each.key for each in second.tasks] == ["count", "fix.1"]
    assert "call it widget" in briefs(world, root, plan, "fix.1")[0]
    assert "Stop floods." in heard(world, f"reviewer-plan-{plan}-2")[0]
    checkout = root.parent / world.run("plan", "try", plan, cwd=root).stdout.strip()
    assert (checkout / ".git-ready").exists() and (checkout / "later.txt").exists()
    head = commit(world, checkout, "mine.txt")

    third = case(root, await_plan(root, plan, "awaiting_approval", other_than=second.case).case)
    assert (third.page.text("head"), "unreviewed" in third.context) == (head, True)
    assert "is about" in world.run("approve", plan, "--head", moved, cwd=root, code=1).stderr
    world.run("approve", plan, cwd=root)
    await_plan(root, plan, "done")
    assert (world.git(root, "rev-parse", "main^"), (root / "mine.txt").exists()) == (moved, True)
    assert not heard(world, f"reviewer-plan-{plan}-3")
    assert world.git(root, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.slow
def test_a_merge_that_fails_halfway_says_what_has_merged_and_carries_on(world):
    api, web = (project(world, name=name) for name in ("api", "web"))
    lab = world.lab("api", "web")
    by_key(world, "worker", "b", "save README.md; report")
    path = plan_file(world, task("a", project="api"), task("b", project="web"))
    plan = world.json("plan", "submit", path, cwd=lab)["id"]
    world.run("approve", plan, cwd=lab)
    await_plan(lab, plan, "awaiting_approval")
    lock = write(web / ".git/refs/heads/main.lock", "")
    world.run("approve", plan, cwd=lab)
    await_phase(web, f"plan-{plan}", waits_for="captain")
    (need,) = wait_until(lambda: world.json("status", cwd=lab, code=None)["needs"])
    assert "Nothing was merged" not in need["summary"]
    assert "merged in api" in need["summary"] and load_work(api, f"plan-{plan}").shipment.merged
    lock.unlink()
    world.run(*need["command"].split()[1:], cwd=need["cwd"])
    await_plan(lab, plan, "done", timeout=60)


@pytest.mark.slow
def test_an_assembly_goes_on_after_merging_the_base_in_failed_half_way(world):
    root = project(world)
    once = '[ -f "$TEST_WORLD/full" ] && case "$PWD" in */plan-*) rm "$TEST_WORLD/full"; exit 1;; esac; cat'
    world.git(root, "config", "filter.full.smudge", once)
    world.git(root, "config", "filter.full.clean", "cat")
    world.git(root, "config", "filter.full.required", "true")
    write(root / ".git/info/attributes", "z.txt filter=full\n")
    by_key(world, "worker", "a", 'until [ -f "$TEST_WORLD/full" ]; do sleep 0.1; done; save a.txt; report')
    plan = world.json("plan", "submit", plan_file(world, task("a")), cwd=root)["id"]
    world.run("approve", plan, cwd=root)
    wait_until(lambda: load_work(root, f"plan-{plan}"))
    commit(world, root, "README.md", "Changed meanwhile.\n")
    commit(world, root, "z.txt")
    write(world.folder / "full", "")

    await_plan(root, plan, "awaiting_approval", timeout=90)
    assert not (world.folder / "full").exists()
    assert not world.git(load_work(root, f"plan-{plan}").worktree, "status", "--porcelain")


@pytest.mark.slow
def test_a_stuck_task_holds_only_what_follows_it_and_cancel_keeps_the_branch(world):
    root = project(world, sections={"start": {"scope": "project"}})
    by_key(world, "worker", "a", "report error 'No database.'")
    by_key(world, "worker", "d", "await never")
    script(world, "overseer.next", 'overseer ack --wake "$id"')
    path = plan_file(world, task("a"), task("b", after="a"), task("c"), task("d", after="c"))
    plan = world.json("plan", "submit", path, cwd=root)["id"]
    world.run("approve", plan, cwd=root)

    def phases():
        return [each["phase"] for each in world.json("plan", "show", plan, cwd=root)["tasks"]]

    wait_until(lambda: phases() == ["failed", "queued", "landed", "working"], 240, every=0.5)
    assert [kind for kind, _ in needs(world, root)] == ["work_failed"]
    assert world.json("plan", "cancel", plan, cwd=root)["status"] == "cancelled"
    assert world.json("plan", "list", cwd=root)["plans"][0]["status"] == "cancelled"
    assert {each.status for each in load_tasks(root).by_id.values()} == {"cancelled"}
    assert (world.panes(), needs(world, root)) == ([], [])
    assert len(world.git(root, "diff", "--name-only", "main", f"overseer/plan-{plan}").split()) == 1
