"""Where our sandbox is off or cannot start: what is refused, and what is noticed."""

import pytest

from tests.support import autopilot
from tests.support.sandbox import Coworker, settings
from tests.support.work import commit
from tests.support.world import OVERSEER, write


def flags(world, root):
    found = world.json("why", "t1", cwd=root)["flags"]
    return [(flag["kind"], flag["path"]) for flag in found if flag["kind"] != "untested"]


def break_bubblewrap(world):
    write(world.bin / "bwrap", "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1\n").chmod(0o755)


def sandbox_findings(world, root):
    checks = world.json("doctor", cwd=root, code=None)["findings"]
    return [(each["status"], each["message"]) for each in checks if each["check"] == "sandbox"]


def test_a_harness_with_no_sandbox_is_not_launched_and_both_remedies_are_given(world):
    root = autopilot.project(world, "t1")
    assert sandbox_findings(world, root) == [("ok", "bubblewrap starts")]
    break_bubblewrap(world)
    assert [status for status, said in sandbox_findings(world, root) if "uid map" in said] == ["warning", "error"]
    said = world.json("work-on", "--task", "t1", cwd=root, code=1)["message"]
    assert "make bubblewrap start" in said and "sandbox: {mode: off}" in said
    assert not autopilot.heard(world, "worker-t1-1")


@pytest.mark.slow
def test_under_the_autopilot_that_is_a_need_which_ends_with_the_setting(world):
    root = autopilot.project(world, "t1")
    break_bubblewrap(world)
    world.run("run", "t1", cwd=root)
    reason = autopilot.await_phase(root, "t1", waits_for="captain").reason
    assert "make bubblewrap start" in reason and "sandbox: {mode: off}" in reason
    world.confine(mode="off")
    assert autopilot.await_end(root, "t1") == ["done"]


def test_the_clerk_runs_all_the_same_and_is_flagged(world):
    profiles = {"overseer-default": {"harness": "clerk"}}
    root = world.repo("api", settings(profiles=profiles, work={"setup": [["true"]]}))
    break_bubblewrap(world)
    Coworker(world, root)
    assert flags(world, root) == [("unconfined", None)] * 2


def test_a_confined_task_has_no_flag_and_its_record_says_how_it_was_approved(world, root, worker):
    worker.commit()
    write(root / "README.md", "The person is at work too.\n")
    worker.through_review()
    world.run("merge", "--task", "t1", cwd=root, code=1)
    world.run("approve", "t1", cwd=root)
    world.run("merge", "--task", "t1", cwd=root)
    record = world.json("record", "--task", "t1", cwd=root, code=1)
    assert ([flag["kind"] for flag in record["flags"]], record["approval"]["via"]) == (["untested"], "command")


def test_a_popped_stash_and_an_edit_to_the_main_checkout_are_flagged(world, root):
    world.confine(mode="off")
    commit(world, root, "kept.txt")
    write(root / "kept.txt", "Stashed.\n")
    world.git(root, "stash")
    write(root / "mine.txt", "Before the launch.\n")
    worker = Coworker(world, root)
    worker.run(f"git stash pop -q; git commit -qam Popped; echo x >>{root}/README.md; overseer task create Another")
    worker.through_review()
    assert [each for each in flags(world, root) if each[0] != "unconfined"] == [
        ("stray_edit", None),
        ("stray_edit", "README.md"),
    ]
    case = world.json("merge", "--task", "t1", cwd=root, code=1)["case"]
    for shown in (("hitl", "show", case), ("digest",), ("why", "t1")):
        assert "README.md changed in the main checkout" in world.run(*shown, cwd=root, code=None).stdout


@pytest.mark.parametrize("by", ["agent", "person"])
def test_no_ship_step_runs_after_a_merge_by_plain_git_until_the_captain_says_so(world, by):
    world.confine(mode="off" if by == "agent" else "auto")
    released = world.folder / "released"
    root = world.repo("api", settings(ship={"steps": [{"name": "deploy", "command": ["touch", str(released)]}]}))
    worker = Coworker(world, root)
    worker.commit()
    if by == "agent":
        worker.run(f"git -C {root} merge -q overseer/t1")
    worker.through_review()
    world.git(root, "merge", "-q", worker.branch)
    world.run("run", "t1", cwd=root, code=None)
    world.run("merge", "--task", "t1", cwd=root)
    world.run("advance", cwd=root)
    (need,) = (each for each in world.json("status", cwd=root, code=None)["needs"] if each["subject"] == "t1")
    assert "without the gate" in need["summary"] and need["command"] == "overseer ship --task t1"
    assert ("ungated", None) in flags(world, root) and not released.exists()
    assert world.json("ship", "--task", "t1", cwd=root)["status"] == "done" and released.exists()


def test_a_push_to_the_remotes_base_is_flagged(world, root):
    world.confine(mode="off")
    world.git(world.folder, "clone", "-q", "--bare", root, "origin.git")
    world.git(root, "remote", "add", "origin", world.folder / "origin.git")
    worker = Coworker(world, root)
    worker.commit()
    worker.run("git push -q origin HEAD:main")
    worker.commit("more.txt")
    worker.succeed()
    assert ("ungated", None) in flags(world, root)


def test_taking_the_bases_commits_is_not_ungated(world, root):
    world.confine(mode="off")
    worker = Coworker(world, root)
    commit(world, root, "theirs.txt")
    worker.run("git merge -q main")
    worker.commit()
    worker.succeed()
    assert flags(world, root) == [("unconfined", None)]


def test_what_an_agent_started_is_never_the_captain(world, root):
    world.confine(mode="off")
    worker = Coworker(world, root)
    case = world.json("hitl", "ask", "May I?", cwd=root)["id"]
    answer, said = f"env -i {OVERSEER} hitl answer {case} yes", world.folder / "said"
    assert "only the Captain" in worker.attempt(answer)[1]
    worker.run(f"(env -i setsid -f sh -c 'sleep 0.3; {answer} >{said}.tmp 2>&1; mv {said}.tmp {said}')")
    assert "only the Captain" in worker.run(f"until [ -e {said} ]; do sleep 0.1; done; cat {said}")
    assert world.json("hitl", "show", case, cwd=root)["answer"] is None


def test_a_level_that_a_harness_cannot_be_held_to_is_refused(world):
    root = autopilot.project(
        world, "t1", sections={"profiles": {"overseer-default": {"harness": "coworker", "permissions": "ask"}}}
    )
    assert (
        "cannot hold coworker to `permissions: ask`"
        in world.json("work-on", "--task", "t1", cwd=root, code=1)["message"]
    )
