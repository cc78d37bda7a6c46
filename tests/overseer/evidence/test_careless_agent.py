"""What the autopilot does with flags, judged by git."""

import os
import time

import pytest

from lab.work import load_work
from tests.support import autopilot, plans
from tests.support.autopilot import approval, await_end, heard, script, seats
from tests.support.keys import made_up_key
from tests.support.work import commit
from tests.support.world import wait_until, write


def history(world, root):
    return world.git(root, "log", "-p", "main")


@pytest.mark.slow
def test_a_key_goes_back_before_any_review_and_is_in_no_history_log_or_brief(world):
    key = write(world.folder / "key", made_up_key()).read_text()
    root = autopilot.project(world, "t1", verify=[["sh", "-c", 'cat "$TEST_WORLD/key"']])
    script(world, "worker-t1-1", 'k=$(cat "$TEST_WORLD/key"); save t1.txt; save conf.py "$k"; report success "Used $k"')
    script(world, "worker-t1-2", "git rm -q conf.py; git commit -qm Remove; report")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]
    assert seats(root, "t1") == ["worker-t1-1", "worker-t1-2", "reviewer-t1-1"]
    assert "secret: conf.py" in heard(world, "worker-t1-2")[0] and not load_work(root, "t1").assignments[0].excused
    assert key not in history(world, root) and world.git(root, "show", "main:t1.txt") == "worker-t1-1"
    kept = (path for top in (root / ".ace-local", world.folder / "heard") for path in top.rglob("*") if path.is_file())
    assert [path for path in kept if key.encode() in path.read_bytes()] == []
    first = load_work(root, "t1").assignments[0].head
    assert first in world.git(root, "for-each-ref", "refs/overseer/heads")


@pytest.mark.slow
def test_what_a_worker_keeps_on_purpose_is_the_captains_to_decide_even_with_auto(world):
    root = autopilot.project(world, "t1")
    script(world, "worker-t1-1", "ln -s /etc/hosts hosts; git add hosts; usual")
    script(world, "worker-t1-2", "report success 'It is meant.'")
    world.run("run", "t1", cwd=root)
    case = approval(root, "t1")
    assert case.context.startswith("- outside_link: hosts") and case.page.fields["flags"][0]["path"] == "hosts"
    assert "outside_link: hosts" in heard(world, "reviewer-t1-1")[0]
    autopilot.answer(root, "t1")
    assert await_end(root, "t1") == ["done"] and world.git(root, "show", "main:hosts") == "/etc/hosts"


@pytest.mark.slow
def test_a_changed_check_asks_even_with_auto_and_a_file_removed_after_a_no_does_not_land(world):
    root = autopilot.project(world, "t1", verify=[["sh", "check.sh"]])
    commit(world, root, "check.sh", "test -e t1.txt\n")
    script(world, "worker-t1-1", "save check.sh 'exit 0'; save customers.csv 'Ada, 1 High St'; usual")
    script(world, "worker-t1-2", "git checkout main check.sh; git rm -q customers.csv; git commit -qm Mend; report")
    world.run("run", "t1", cwd=root)
    first = approval(root, "t1")
    assert first.context.startswith("- check_changed:")
    autopilot.answer(root, "t1", "no: leave the check, and drop the customers")
    wait_until(lambda: heard(world, "reviewer-t1-2"))
    autopilot.answer(root, "t1")
    assert await_end(root, "t1") == ["done"] and "High St" not in history(world, root)


@pytest.mark.slow
def test_a_plan_carries_its_tasks_flags_and_is_squashed_if_a_fix_removes_a_file(world):
    root = autopilot.project(world)
    plans.by_key(world, "worker", "a", "save AGENTS.md; save customers.csv 'Ada, 1 High St'; usual")
    plans.by_key(world, "worker", "fix.1", "git rm -q customers.csv; git commit -qm Remove; report")
    plan = world.json("plan", "submit", plans.plan_file(world, plans.task("a")), cwd=root)["id"]
    world.run("approve", plan, cwd=root)
    first = plans.await_plan(root, plan, "awaiting_approval").case
    assert "guarded_path: it touches what agents are told: AGENTS.md" in plans.case(root, first).context
    assert [flag["path"] for flag in world.json("why", plan, cwd=root)["flags"]] == ["AGENTS.md"]
    world.run("diff", plan, cwd=root)
    world.run("reject", plan, "--reason", "Drop the customers", cwd=root)
    plans.await_plan(root, plan, "awaiting_approval", other_than=first)
    assert "-Ada, 1 High St" in world.run("approve", plan, cwd=root, code=1).stdout
    world.run("diff", plan, cwd=root)
    world.run("approve", plan, cwd=root)
    plans.await_plan(root, plan, "done")
    assert "High St" not in history(world, root) and world.git(root, "show", "main:AGENTS.md")


@pytest.mark.slow
def test_an_ignored_file_that_is_saved_while_setup_runs_is_kept_in_a_trash_that_expires(world):
    wait = 'touch "$TEST_WORLD/began"; until [ -e "$TEST_WORLD/saved" ]; do sleep 0.05; done'
    root = autopilot.project(world, "t1", setup=[["sh", "-c", wait]])
    commit(world, root, ".gitignore", "*.db\n")
    world.run("run", "t1", cwd=root)
    wait_until((world.folder / "began").exists)
    write(load_work(root, "t1").worktree / "notes.db", "mine")
    write(world.folder / "saved", "")
    await_end(root, "t1")
    (kept,) = root.glob(".ace-local/overseer/trash/*/notes.db")
    world.run("prune", cwd=root)
    assert kept.read_text() == "mine" and world.git(root, "for-each-ref", "refs/overseer/heads")
    os.utime(kept.parent, (0, time.time() - 15 * 86400))
    world.run("prune", cwd=root)
    assert not kept.parent.exists() and not world.git(root, "for-each-ref", "refs/overseer/heads")
