import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from lab import jobs, runs
from lab.callers import as_autopilot, current_caller
from lab.errors import OverseerError
from lab.tasks import load_tasks
from lab.tasks.changes import create_task, set_status
from lab.tasks.origins import made_by_coworker
from lab.work import Assignment, Work, save_work
from overseer import questions
from overseer.cli import cli
from overseer.permissions import RULES, allowed, require
from tests.support.callers import as_seat, seat_env
from tests.support.trackers import write_task
from tests.support.world import REPOSITORY, write

WORKER = "worker-t1-1"


@pytest.fixture
def root(world, monkeypatch):
    root = world.repo("api")
    write_task(root, "t1", status="in-progress"), write_task(root, "t2")
    worker = Assignment(WORKER, "worker", 1, "r1", "reserved")
    save_work(root, Work("t1", "A task", False, root / "tree", "overseer/t1", "main", None, ("worker",), (worker,)))
    monkeypatch.chdir(root)
    return root


def job_env(root, group="t1"):
    return {"OVERSEER_JOB": str(jobs.jobs_dir(root, group) / "0001-verify")}


@pytest.fixture(params=["coworker", "job", "lost run"])
def outsider(request, root):
    if request.param == "lost run":
        return {"OVERSEER_RUN": str(runs.seat_dir(root) / "000001-gone")}
    return job_env(root) if request.param == "job" else seat_env(root, WORKER)


def run(line, env):
    return CliRunner().invoke(cli, line.split(), env=env)


FORBIDDEN = [
    *("pause", "resume", "stop", "stop --all", "start --scope project", "process-reports", "prune", "intake", "init"),
    *(f"{verb} --task t1" for verb in ("work-on", "handoff", "retry", "cancel", "publish", "merge", "ship")),
    *("eyes stop", "eyes resume", "eyes deadline x --in 1m", "projects add .", "projects remove x"),
    *(f"task update t1 {change}" for change in ("--status done", "--text x", "--depends-on t2", "--set risk=")),
    *("task update t1 --note x --status done", "task update t2 --note x", "task approve t2", "task create x --private"),
    *("report --to lab --summary x", "hitl answer x yes", f"send {WORKER} hello"),
]


def test_coworkers_jobs_and_lost_runs_change_nothing_of_the_lab(root, outsider):
    seat_env(root, WORKER)
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    for line in FORBIDDEN:
        result = run(line, outsider)
        assert result.exit_code == 1 and ("may not" in result.output or "only the Captain" in result.output), line
    assert {path: path.read_bytes() for path in root.rglob("*") if path.is_file()} == before


def test_each_command_with_a_dry_run_has_a_rule():
    def names(group, prefix=""):
        for name in group.list_commands(click.Context(group)):
            command = group.get_command(click.Context(group), name)
            if isinstance(command, click.Group):
                yield from names(command, f"{prefix}{name} ")
            elif any(option.name == "dry_run" for option in command.params):
                yield prefix + name

    ruled = {action.partition(" --")[0] for action in RULES}
    assert [name for name in names(cli) if not {name, name.split()[0]} & ruled] == []


@pytest.mark.parametrize("kind", ["coworker", "job"])
def test_they_may_note_their_own_task_and_create_tasks_that_are_marked(root, kind):
    env = job_env(root) if kind == "job" else seat_env(root, WORKER)
    assert run("task update t1 --note Seen.", env).exit_code == run("task create Follow-up", env).exit_code == 0
    with as_seat(root):
        create_task(root, "Commissioned")
    made = {task.title: made_by_coworker(root, task.id) for task in load_tasks(root).by_id.values()}
    assert made == {"A task": False, "Follow-up": True, "Commissioned": False}


def test_a_reused_backlog_number_does_not_inherit_the_mark(root):
    write(root / "backlog/config.yml", {"task_prefix": "back"})
    with as_seat(root, WORKER):
        first = create_task(root, "Theirs", store="backlog").task
    assert made_by_coworker(root, "back-1")
    set_status(root, first, "done")
    Path(first.path).unlink()
    assert create_task(root, "Ours", store="backlog").task.id == "BACK-1" and not made_by_coworker(root, "BACK-1")


def test_the_autopilot_drives_but_never_decides_and_is_in_no_run(root):
    with as_seat(root):
        with as_autopilot():
            assert all(map(allowed, ("work-on", "process-reports", "publish", "merge", "ship", "prune", "task update")))
            assert not any(map(allowed, ("hitl answer", "approve", "task approve", "retry", "resume")))
            case = questions.ask(root, "Merge?").case
            assert not case.asked_by and questions.cancel(root, case.id).status == "cancelled"
            child = "from lab.callers import current_caller; print(current_caller().kind)"
            assert subprocess.check_output([sys.executable, "-c", child], cwd=REPOSITORY, text=True) == "overseer\n"
        assert current_caller().kind == "overseer"
        with pytest.raises(OverseerError, match="only the Captain can retry"):
            require("retry")


def test_a_job_closes_only_its_own_cases_and_a_coworker_no_approval(root, monkeypatch):
    approval = questions.ask(root, "Merge?", kind="approval", fields={"task": "t1"}).case
    with as_seat(root, WORKER), pytest.raises(OverseerError, match="was asked by someone else"):
        questions.cancel(root, approval.id)
    monkeypatch.setenv("OVERSEER_JOB", job_env(root)["OVERSEER_JOB"])
    with pytest.raises(OverseerError, match="was asked by someone else"):
        questions.cancel(root, approval.id)
    assert questions.cancel(root, questions.ask(root, "Deploy?").case.id).status == "cancelled"


def test_a_bootstrap_worker_sets_up_only_its_own_project(world, root):
    lab, new = world.lab("api"), world.repo("new")
    worker = Assignment("bootstrap-worker-b-1", "bootstrap-worker", 1, "r1", "reserved")
    save_work(lab, Work("b", "Bootstrap", False, new, None, None, None, ("bootstrap-worker",), (worker,)))
    with as_seat(lab, worker.id):
        assert [allowed("init", each) for each in (new, root, lab)] == [True, False, False]
