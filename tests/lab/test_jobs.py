import psutil

from lab import jobs
from tests.support.world import wait_until


def start(world, *commands, timeout=60):
    return jobs.start(world.folder, "t1", "verify", commands, world.folder, timeout)


def test_commands_run_in_order_until_one_fails_and_every_log_is_kept(world):
    failed = jobs.wait(start(world, ["echo", "$HOME; one"], ["sh", "-c", "echo two >&2; exit 4"], ["echo", "three"]))
    assert (failed.status, failed.failure) == ("failed", "`sh -c 'echo two >&2; exit 4'` exited with status 4")
    assert [line for line in failed.last_lines().splitlines() if line[:2] != "$ "] == ["$HOME; one", "two"]
    passed = jobs.wait(start(world, ["true"]))
    assert (jobs.latest(world.folder, "t1", "verify"), passed.status) == (passed, "passed")
    assert jobs.all_jobs(world.folder, "t1") == [failed, passed]


def test_a_command_that_is_missing_or_hangs_fails(world):
    assert "could not start" in jobs.wait(start(world, ["no-such-program"])).failure
    assert "ended after 0.2 s" in jobs.wait(start(world, ["sleep", "600"], timeout=0.2)).failure


def test_a_job_runs_while_its_command_does_and_is_lost_with_no_runner(world):
    job = start(world, ["sleep", "600"])
    (sleeper,) = wait_until(lambda: [process for process in world.processes() if process.name() == "sleep"])
    assert psutil.Process() not in sleeper.parents()
    sleeper.parent().kill()
    assert jobs.read(job.folder).status == "running"
    assert sleeper.pid in jobs.end_all(world.folder, "t1")
    assert jobs.wait(job).status == "lost"
