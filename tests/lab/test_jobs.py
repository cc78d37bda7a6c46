import random
import sys

import psutil
import pytest

from lab import jobs
from lab.jobs.log import KEPT_BYTES, CappedLog
from tests.support.world import wait_until, write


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


def test_a_failure_is_explained_also_if_its_command_printed_nothing(world):
    assert jobs.wait(start(world, ["sh", "-c", "echo no; echo room; exit 1"])).complaint == "no room"
    assert jobs.wait(start(world, ["sh", "-c", "seq 999; echo no room; exit 1"])).complaint.endswith("999 no room")
    silent = jobs.wait(start(world, ["false"]))
    assert silent.complaint == "`false` exited with status 1"
    silent.log.write_text("")  # As on a full disk.
    assert silent.complaint == "`false` exited with status 1"


def test_a_job_runs_while_its_command_does_and_is_lost_with_no_runner(world):
    job = start(world, ["sleep", "600"])
    (sleeper,) = wait_until(lambda: [process for process in world.processes() if process.name() == "sleep"])
    assert psutil.Process() not in sleeper.parents()
    sleeper.parent().kill()
    assert jobs.read(job.folder).status == "running"
    assert sleeper.pid in jobs.end_all(world.folder, "t1")
    assert jobs.wait(job).status == "lost"


def test_a_program_that_cannot_start_is_told_from_one_that_failed(world):
    unrunnable = write(world.folder / "check", "#!/bin/sh\n")
    for program in ("no-such-program", unrunnable):
        job = jobs.wait(start(world, ["true"], [str(program)]))
        assert (job.status, job.never_started) == ("failed", True)
        assert job.is_inconclusive and not job.is_red
    assert not jobs.wait(start(world, ["sh", "-c", "exit 127"])).never_started


@pytest.mark.parametrize("size", [10, KEPT_BYTES, 2 * KEPT_BYTES, 2 * KEPT_BYTES + 1, 5 * KEPT_BYTES])
@pytest.mark.parametrize("chunk", [65_521, 5 * KEPT_BYTES])
def test_a_log_keeps_the_start_and_the_end_and_counts_the_rest(world, size, chunk):
    output = random.Random(size).randbytes(size)
    with (world.folder / "log").open("wb") as file:
        log = CappedLog(file.fileno())
        for offset in range(0, size, chunk):
            log.write(output[offset : offset + chunk])
        log.save()
    if size > 2 * KEPT_BYTES:
        gap = f"\n[{size - 2 * KEPT_BYTES:,} bytes of output are left out here]\n".encode()
        output = output[:KEPT_BYTES] + gap + output[-KEPT_BYTES:]
    assert (world.folder / "log").read_bytes() == output


def test_a_flood_of_output_does_not_fill_the_disk(world):
    job = jobs.wait(start(world, ["sh", "-c", "echo first; yes | head -c 30000000; echo last; exit 1"]))
    lines = job.log.read_text().splitlines()
    assert (job.status, lines[1], lines[-1]) == ("failed", "first", "last")
    assert job.log.stat().st_size < 2 * KEPT_BYTES + 100
    wait_until(lambda: not world.processes())


def test_a_server_that_a_job_leaves_behind_neither_holds_the_job_up_nor_escapes_the_cap(world):
    server = "until [ -e go ]; do sleep 0.05; done; yes | head -c 9000000; echo still here"
    job = jobs.wait(start(world, ["sh", "-c", f"({server}) & echo started"]))
    assert (job.status, job.last_lines(8)) == ("passed", "started")
    (world.folder / "go").touch()
    wait_until(lambda: not world.processes())
    assert job.last_lines(11) == "still here"
    assert job.log.stat().st_size < 2 * KEPT_BYTES + 100


def test_a_command_goes_on_writing_after_its_runner_is_killed(world):
    job = jobs.wait(start(world, ["sh", "-c", "kill -9 $PPID; sleep 0.1; echo finished"]))
    assert job.status == "lost"
    wait_until(lambda: job.last_lines(9) == "finished")


def test_a_command_that_runs_out_of_time_leaves_no_process(world):
    detach = "import subprocess as s; s.Popen(['sleep', '600'], start_new_session=True)"
    job = jobs.wait(start(world, ["sh", "-c", f'"$0" -c "{detach}"; sleep 600', sys.executable], timeout=1))
    assert job.cut_short
    wait_until(lambda: not world.processes())
