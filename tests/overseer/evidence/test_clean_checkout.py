"""`verify` and the ship steps run on what lands, in a checkout that no agent has written."""

import psutil
import pytest

from lab.lifecycle.assignments import verify_job
from lab.work.flags import Counts
from tests.support import autopilot
from tests.support.agents import scripted
from tests.support.autopilot import await_end, await_phase, heard, script, seats, standing
from tests.support.shipping import Job
from tests.support.work import commit
from tests.support.world import wait_until, write


def sh(*scripts):
    return [["sh", "-ec", each] for each in scripts]


def job_with(world, **work):
    root = world.repo("api", scripted(work=work))
    commit(world, root, ".gitignore", "lib/\ndeps/\n.env\n")
    return Job(world, root)


def verified(job, *args):
    head = job.reviewed(*args)
    return verify_job(job.settings, job.work, head)


def runs(world):
    return (world.folder / "runs").read_text().split()


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_neither_an_ignored_file_of_the_agent_nor_a_leftover_of_the_last_run_is_there(world, mode):
    world.confine(**world.sandbox, mode=mode)
    leave = "mkdir lib; touch lib/left deps/left; chmod 500 lib; git branch left; (env -i setsid sleep 4321 &)"
    look = 'test ! -e web/lib/helper.sh -a ! -e lib -a ! -e deps/left -a -e deps/made -a -e .env -a "$OVERSEER_PORT"'
    setup = sh('echo setup >> "$TEST_WORLD/runs"; mkdir deps; touch deps/made')
    job = job_with(world, copy=[".env"], setup=setup, verify=sh(look, "git diff --quiet HEAD; git log -1 main", leave))
    write(job.root / ".env", "A=1\n")
    write(job.folder / "web/lib/helper.sh", "true\n")
    assert [verified(job).status, verified(job).status] == ["passed"] * 2
    assert runs(world) == ["setup"]
    assert not [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", "4321"]]


def test_setup_runs_again_when_a_manifest_a_copy_or_its_own_files_change_or_the_result_is_red(world):
    setup = sh('echo setup >> "$TEST_WORLD/runs"; mkdir deps; ls > deps/list')
    check = "test ! -e new.txt || grep new deps/list; test ! -e spoil || echo > deps/list"
    verify = sh(f'echo verify >> "$TEST_WORLD/runs"; {check}')
    job = job_with(world, copy=[".env"], setup=setup, verify=verify)
    write(job.root / ".env", "A=1\n")

    def ran(*args):
        write(world.folder / "runs", "")
        assert verified(job, *args).status == "passed"
        return " ".join(runs(world))

    assert [ran(), ran(), ran("requirements.txt")] == ["setup verify", "verify", "setup verify"]
    write(job.root / ".env", "A=2\n")
    assert [ran(), ran("new.txt"), ran("spoil"), ran()] == [
        "setup verify",
        "verify setup verify",
        "verify",
        "setup verify",
    ]


def test_a_tree_is_verified_once_and_its_counts_stand_beside_the_bases(world):
    count = 'echo verify >> "$TEST_WORLD/runs"; echo "$(ls case-* | wc -l) passed in 0.1s"'
    root = world.repo("api", scripted(work={"verify": sh(count)}))
    for name in ("case-1", "case-2"):
        write(root / name, name)
    world.git(root, "add", ".")
    commit(world, root)
    job = Job(world, root)
    world.git(job.folder, "rm", "-q", "case-2")
    job.reviewed()
    world.git(job.folder, "commit", "-q", "--amend", "-m", "Reworded")
    job.accept()
    case = job.approve()
    why = world.json("why", "t1", cwd=root)
    assert (why["tests"], why["base_tests"]) == (vars(Counts(1)), vars(Counts(2))) and len(runs(world)) == 2
    assert [flag["kind"] for flag in why["flags"]] == ["tests_removed"]
    assert case.context.startswith("- tests_removed: 1 tests pass, and 2 on the base")
    assert job.merge().status == "merged" and len(runs(world)) == 2
    (done,) = world.json("digest", cwd=root)["done"]
    assert (done["tests"], done["flags"]) == (why["tests"], why["flags"])


@pytest.mark.slow
def test_a_lock_file_that_verify_rewrites_on_the_merged_tree_is_rework(world):
    lock = "ls *.dep | wc -l > all.lock"
    root = autopilot.project(world, "t1", approval="captain", verify=sh(lock))
    commit(world, root, "a.dep")
    commit(world, root, "all.lock", "1\n")
    script(world, "worker-t1-1", "save t1.dep; save all.lock 2; report")
    script(world, "worker-t1-2", f"git merge -q --no-edit main; {lock}; git commit -qam Lock; report")
    world.run("run", "t1", cwd=root)
    case = autopilot.approval(root, "t1")
    world.git(root, "add", write(root / "all.lock", "2\n"))
    commit(world, root, "b.dep")
    autopilot.answer(root, "t1")
    wait_until(lambda: heard(world, "reviewer-t1-2"))
    assert "changed tracked files, so commit what it writes: all.lock" in heard(world, "worker-t1-2")[0]
    assert autopilot.approval(root, "t1").id != case.id


def test_with_no_verify_the_gate_and_the_approval_say_untested(world):
    job = job_with(world)
    job.reviewed()
    assert {each.name: each.status for each in job.gate().conditions}["verify"] == "untested"
    assert job.approve().context.startswith("- untested:") and job.merge().status == "merged"


@pytest.mark.slow
def test_ship_steps_get_a_clean_checkout_and_may_leave_a_server_and_what_they_write_goes_to_the_trash(world):
    step = "test ! -e deps/agents -a -e deps/made -a -e .env -a -e t1.txt; echo built > deps/out; cd /; sleep 4322 &"
    ship = {"steps": [{"name": "deploy", "command": sh(step)[0]}]}
    root = autopilot.project(
        world, "t1", ship=ship, copy=[".env"], setup=sh("mkdir deps; touch deps/made"), disposable=["agents"]
    )
    commit(world, root, ".gitignore", "deps/\n.env\n")
    write(root / ".env", "A=1\n")
    script(world, "worker-t1-1", "touch deps/agents; usual")
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1"]
    assert ["sleep", "4322"] in [each.cmdline() for each in world.processes()]
    assert len(world.git(root, "worktree", "list").splitlines()) == 1, standing(root, "t1")
    assert [path.read_text() for path in root.glob(".ace-local/overseer/trash/*/t1+ship/deps/out")] == ["built\n"]


@pytest.mark.slow
def test_a_setup_that_fails_for_the_ship_steps_is_a_need_and_runs_no_step(world):
    ship = {"steps": [{"name": "deploy", "command": sh('touch "$TEST_WORLD/shipped"')[0]}]}
    root = autopilot.project(
        world, "t1", ship=ship, setup=sh('case $PWD in *+ship) test -e "$TEST_WORLD/mended" ;; esac')
    )
    world.run("run", "t1", cwd=root)
    assert "setup for its steps failed" in await_phase(root, "t1", "step_failed").reason
    assert not (world.folder / "shipped").exists()
    write(world.folder / "mended", "")
    world.run("ship", "--task", "t1", cwd=root)
    assert (world.folder / "shipped").exists()
