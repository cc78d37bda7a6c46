"""A coworker's `overseer` commands run outside its sandbox, as that run."""

import json

from lab.cases import load_cases
from lab.tasks import load_tasks
from tests.support.sandbox import Coworker, settings
from tests.support.world import OVERSEER, write


def test_reading_and_asking_work_whatever_the_callers_variables_and_folder(world, root, worker):
    assert json.loads(worker.run("cd /; overseer why t1 --format json"))["phase"] == "working"
    worker.run("OVERSEER_RUN= overseer hitl ask 'Which port, café?'")
    assert [(case.title, case.asked_by) for case in load_cases(root).items] == [("Which port, café?", "worker-t1-1")]


def test_a_file_is_read_inside(world, root, worker):
    key = write(world.home / ".ssh/id", "made-up-secret")
    worker.run("echo Inside. >/tmp/a; cd /tmp; overseer task create One --text-file a")
    worker.run("echo Piped. | overseer task create Two --text-file -")
    for command in (f"task create Three --text-file {key}", f"report --result error --summary x --findings {key}"):
        status, printed = worker.attempt(f"overseer {command}")
        assert status and "No such file" in printed
    texts = {task.title: task.page.body for task in load_tasks(root).by_id.values()}
    assert "Inside." in texts["One"] and "Piped." in texts["Two"] and "Three" not in texts


def test_it_runs_no_command_of_the_agents_and_no_decision(world, root, worker):
    refusals = {
        f"hitl ask Key --secret KEY --no-wait -- touch {world.folder}/ran": "would run outside",
        "approve t1": "only the Captain",
        "merge --task t1": "a coworker may not",
        "doctor --deep": "cannot be run from a sandbox",
        f"init {world.home}": "a coworker may not",
    }
    for command, words in refusals.items():
        status, printed = worker.attempt(f"overseer {command}")
        assert status and words in printed, printed
    assert not load_cases(root).items


def test_it_serves_only_its_own_sandbox(world, root, worker):
    broker = worker.run("echo $OVERSEER_BROKER")
    done = world.run("hitl", "ask", "Whose?", cwd=root, env={"OVERSEER_BROKER": broker}, code=1)
    assert "cannot be reached" in done.stderr and not load_cases(root).items


def test_a_check_reaches_it_as_a_job(world):
    root = world.repo("api", settings(work={"setup": [[OVERSEER, "hitl", "ask", "From setup?"]]}))
    Coworker(world, root)
    assert [case.page.text("asked_by_job") for case in load_cases(root).items] == ["t1"]
