import shutil
from itertools import count

import psutil
import pytest

from lab import jobs
from lab.errors import OverseerError
from lab.lifecycle import assignments
from overseer import questions
from overseer.questions.secrets import answer_secret
from tests.support.callers import as_seat
from tests.support.eyes import QUICK, wakes
from tests.support.shipping import Job
from tests.support.work import commit, killed_at
from tests.support.world import wait_until, write


def step(name, then="true", **more):
    script = f'echo "$OVERSEER_TASK {name}" >> "$TEST_WORLD/ran"; {then}'
    return {"name": name, "command": ["sh", "-c", script], **more}


def ran(job):
    path = job.world.folder / "ran"
    lines = (line.split() for line in path.read_text().splitlines()) if path.exists() else ()
    return [name for task, name in lines if task == job.task]


def shipping(world, *steps):
    job = Job(world, world.repo("api")).configure(steps=list(steps))
    job.merged()
    return job


def needs(job):
    return [(need["kind"], need["command"]) for need in job.world.json("status", cwd=job.root, code=None)["needs"]]


def test_steps_run_in_order_on_the_merged_commit_and_once(world):
    here = 'test "$(git rev-parse HEAD)" = "$OVERSEER_COMMIT" && test -f theirs.txt && test -f work.txt'
    job = Job(world, world.repo("api")).configure(steps=[step("build", here), step("install")])
    commit(world, job.root, "theirs.txt")
    merged = job.merged()
    commit(world, job.root, "later.txt")
    assert "Would run build, install" in job.ship(dry_run=True).message and not ran(job)
    assert job.ship().status == "done"
    chain = job.record()
    assert [(each["name"], each["status"], each["commit"]) for each in chain["steps"]] == [
        ("build", "passed", merged),
        ("install", "passed", merged),
    ]
    job.configure(steps=[step("new")])
    assert (job.ship().status, job.merge().status) == ("done", "merged")
    assert (ran(job), job.status, job.record()) == (["build", "install"], "done", chain)
    assert world.json("prune", "--yes", cwd=job.root)["worktrees"][0]["status"] == "pruned"


def test_a_failed_step_leaves_the_task_open_and_the_next_ship_resumes_there(world):
    job = shipping(world, step("build"), step("install", 'cat "$TEST_WORLD/mended"'), step("accept"))
    failed = job.cli("ship", code=1)
    assert "install failed" in failed["message"] and "mended: No such file" in failed["message"]
    assert (job.status, job.record()["status"]) == ("pending", "partial")
    assert not (job.root / ".ace-local/overseer/records").exists()
    assert needs(job) == [("step_failed", "overseer ship --task t1")]

    revisions = {job.row.revision}
    with as_seat(job.root):
        for _ in range(2):
            assert job.ship().status == "blocked"
            revisions.add(job.row.revision)
        with pytest.raises(OverseerError, match="failed 3 times"):
            job.ship()
    assert len(revisions) == 3

    write(world.folder / "mended", "")
    shutil.rmtree(jobs.jobs_dir(job.root, "t1"))  # As someone does who clears out old logs.
    assert job.ship().status == "done"
    assert ran(job) == ["build", *["install"] * 4, "accept"]


@pytest.mark.parametrize(("outcome", "times"), [("passed", 1), ("failed", 2)])
def test_a_step_that_was_cut_short_waits_for_the_captain(world, outcome, times):
    job = shipping(world, step("release", 'test -e "$TEST_WORLD/quick" || sleep 600'), step("install"))
    with pytest.raises(OverseerError, match="no step has an unknown outcome"):
        job.ship("passed")
    assert job.ship(wait=False).status == "running"
    wait_until(lambda: ran(job))
    assert job.ship(wait=False).status == "running"
    jobs.end_all(job.root, "t1")
    write(world.folder / "quick", "")

    assert "unknown outcome" in job.ship().message
    assert needs(job) == [("step_unknown", "overseer ship --task t1 --outcome passed|failed")]
    with as_seat(job.root), pytest.raises(OverseerError, match="only the Captain"):
        job.ship(outcome)
    assert job.cli("ship", "--outcome", outcome)["status"] == "done"
    assert ran(job) == [*["release"] * times, "install"]
    assert f"The Captain found that it {outcome}" in job.record()["steps"][0]["detail"]


def test_a_step_that_ends_while_ship_looks_at_it_is_not_run_again(world, monkeypatch):
    job = shipping(world, step("release", 'until test -e "$TEST_WORLD/go"; do sleep 0.05; done'))
    job.ship(wait=False)
    look = assignments.step_outcome

    def look_and_let_it_end(*args):
        seen = look(*args)
        write(world.folder / "go", "")
        wait_until(lambda: look(*args).state == "passed")
        return seen

    monkeypatch.setattr(assignments, "step_outcome", look_and_let_it_end)
    assert job.ship().status == "done" and ran(job) == ["release"]


def test_a_step_that_runs_out_of_time_is_unknown(world):
    job = shipping(world, step("release", "sleep 600", timeout=0.2))
    assert job.ship().status == "blocked" and job.row.facts["stage"] == "step_unknown"


def test_a_secret_is_asked_for_once_and_kept_nowhere(world):
    job = shipping(world, step("publish", 'echo "got $OTP"; test "${#OTP}" = 11', secret="OTP"), step("install"))
    cancelled = job.ship().case
    questions.cancel(job.root, cancelled)
    assert job.row.facts["stage"] == "step_failed"

    waiting = job.cli("ship", code=1)
    assert waiting["status"] == "waiting" and job.cli("ship", "--no-wait")["case"] == waiting["case"] != cancelled
    assert job.row.facts["stage"] == "awaiting_secret" and not ran(job)
    answer_secret(job.root, waiting["case"], "hush-482913")
    assert job.ship().status == "done" and ran(job) == ["publish", "install"]
    files = [path for path in world.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if b"hush-482913" in path.read_bytes()]
    assert any(b"got ***" in path.read_bytes() for path in files)


@pytest.mark.parametrize("change", [lambda tree: write(tree / "work.txt", "Mine.\n"), shutil.rmtree])
def test_steps_do_not_see_what_became_of_the_worktree(world, change):
    job = shipping(world, step("build", "test -f work.txt && ! grep Mine work.txt"))
    change(job.folder)
    assert job.ship().status == "done"


def test_the_end_of_a_step_and_the_death_of_its_runner_wake_the_overseer(world):
    job = shipping(
        world, step("build", 'until test -e "$TEST_WORLD/go"; do sleep 0.05; done'), step("last", "sleep 600")
    )
    path = job.root / ".ace/overseer/config.yml"
    write(path, path.read_text().replace("enabled: false", f"interval: {QUICK['interval']}"))
    job.ship(wait=False)
    world.run("start", "--scope", "project", cwd=job.root)
    write(world.folder / "go", "")
    wait_until(lambda: any("The step build passed" in text for text in wakes(world)))

    job.ship(wait=False)
    wait_until(lambda: any("The step last is running" in text for text in wakes(world)))
    doomed = [each for each in world.processes() if "OVERSEER_JOB" in each.environ()]
    for end in (psutil.Process.suspend, psutil.Process.kill):  # All at once, so that none records another's end.
        for process in doomed:
            end(process)
    wait_until(lambda: any("step unknown" in text for text in wakes(world)))


@pytest.mark.parametrize("secret", [None, "OTP"])
@pytest.mark.slow
def test_a_ship_killed_at_any_step_repeats_nothing(world, secret):
    root = world.repo("api")
    for number in count(1):
        job = Job(world, root, f"t{number}").configure(verify=[], steps=[step("release", secret=secret)])
        job.merged()
        killed = killed_at(world, number, "ship", "--task", job.task, "--no-wait" if secret else "--wait", cwd=root)
        assert job.status != "done" or list(root.glob(f".ace-local/overseer/records/{job.task}-*"))
        if secret:
            case = job.ship().case
            assert [each.id for each in job.open_cases()] == [case]
            answer_secret(root, case, "482913")
        assert job.ship().status == "done"
        assert (ran(job), job.status, len(job.record()["steps"])) == (["release"], "done", 1)
        if not killed:
            break
    assert number > 8
