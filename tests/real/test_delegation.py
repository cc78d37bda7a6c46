"""Real agents that call the real commands, on a scripted model."""

import json
import re

import pytest

from lab.cases import load_cases
from lab.tasks import load_tasks
from lab.work import load_work
from tests.support.agents import await_agent
from tests.support.model import Say, Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.real.pi import PROFILE
from tests.support.trackers import write_task
from tests.support.work import current
from tests.support.world import wait_until

SETTINGS = {"profiles": {"overseer-default": PROFILE}}
REPORT = "overseer report --result success --summary Done"


def script(model, rules):
    """`rules` are (guide's title, words of the new message, shell command). Every wake is also acknowledged."""

    def rule(request):
        fitting = (
            command for guide, words, command in rules if f"# {guide}" in request.system and words in request.new
        )
        commands = [next(fitting, None), *re.findall(r"`(overseer ack --wake \S+)`", request.new)]
        return Shell("; ".join(filter(None, commands))) if any(commands) else Say()

    model.rule = rule


def test_a_task_goes_through_a_question_to_its_reviewer_driven_by_wakes(world, pi):
    root = world.repo("api", SETTINGS | {"work": {"verify": [["grep", "-q", "Postgres", "store.txt"]]}})
    write_task(root, "t1", "# Choose a store")
    apply = "overseer hitl apply $(ls $OVERSEER_RUN/../../../../hitl | cut -d- -f1) > store.txt"
    script(
        pi,
        [
            ("Project overseer", "Do t1", "overseer work-on --task t1"),
            ("Project overseer", '"report, success', "overseer process-reports; overseer handoff --task t1"),
            ("Worker", "Choose a store", "overseer hitl ask 'Which store?'"),
            ("Worker", "hitl:", f"{apply} && git add . && git commit -qm Store && {REPORT}"),
            ("Reviewer", "Choose a store", f"git show --stat && {REPORT}"),
        ],
    )
    world.run("start", "--scope", "project", cwd=root)
    world.run("send", ".", "Do t1", cwd=root)
    (question,) = wait_until(lambda: load_cases(root).items, 120)
    await_agent(root, "idle", "worker-t1-1")
    wait_until(
        lambda: [request for request in pi.heard(f"hitl:{question.id}") if "# Project overseer" in request.system]
    )
    world.run("hitl", "answer", question.id, "Postgres", cwd=root)

    wait_until(lambda: load_work(root, "t1").finished, 180)
    assert [each.id for each in load_work(root, "t1").assignments] == ["worker-t1-1", "reviewer-t1-1"]
    assert len([request for request in pi.heard("hitl:") if "# Worker" in request.system]) == 1
    assert not pi.heard(": stale")
    assert world.panes() == ["api overseer-api"]


def test_a_bootstrap_commission_ends_with_a_confirmed_start(world, pi):
    lab = world.lab(settings=SETTINGS)
    write_task(lab, "b1", "# Bootstrap the shop")
    finish = "overseer projects add ../shop && overseer start --reconcile --format json > evidence.json"
    script(
        pi,
        [
            ("Lab overseer", "Add the shop", "overseer work-on --task b1 --bootstrap ../shop"),
            ("Lab overseer", "success: bootstrap-worker", "overseer process-reports && overseer handoff --task b1"),
            (
                "Lab overseer",
                "success: bootstrap-verifier",
                f"overseer process-reports && {finish} && overseer task update b1 --status done",
            ),
            ("Bootstrap worker", "the shop", f"git init -q && git commit -q --allow-empty -m Begin && {REPORT}"),
            ("Bootstrap verifier", "the shop", f"git log && overseer observe && {REPORT}"),
        ],
    )
    world.run("start", "--scope", "lab", cwd=lab)
    world.run("send", ".", "Add the shop", cwd=lab)
    wait_until(lambda: load_tasks(lab).get("b1").status == "done", 240)
    (shop,) = json.loads((lab / "evidence.json").read_text())["projects"]
    assert (shop["id"], shop["status"], shop["first_turn"]) == ("shop", "started", "confirmed")
    assert load_work(lab, "b1").finished


@pytest.mark.parametrize("harness", AGENTS)
def test_a_worker_that_opted_in_commits_and_reports_with_no_keypress(world, tools, harness):
    profile = agent_module(harness).PROFILE
    root = world.repo("api", {"profiles": {"overseer-default": profile}, "start": {"first_turn_timeout": 120}})
    agent_module(harness).distrust(world, root)  # So that a trust dialog would show.
    world.git(root, "add", ".")
    world.git(root, "commit", "--allow-empty", "-qm", "Add settings")
    write_task(root, "t1", "# Write it down")
    with real_agent(harness, world, tools) as model:
        model.on("Write it down", Shell(f"echo done > work.txt && git add -A && git commit -qm Work && {REPORT}"))
        tree = world.json("work-on", "--task", "t1", cwd=root)["worktree"]
        results = wait_until(lambda: [request.result for request in model.answered if request.result], 120)
        assert "Reported." in results[0]
        assert world.json("process-reports", cwd=root)["reports"][0]["status"] == "accepted"
    assert current(root, "t1").head == world.git(tree, "rev-parse", "HEAD")
