import itertools
from pathlib import Path

import pytest

from lab import jobs, runs
from lab.cases import load_cases
from lab.tasks import load_tasks
from lab.work import load_work
from tests.support.agents import await_agent, heard, kill_agent, launches, scripted, set_mode
from tests.support.trackers import rows, write_case, write_task
from tests.support.work import as_seat, await_idle, commit, current, killed_at, project, report, worked
from tests.support.world import wait_until, write

GOOD = [["grep", "-q", "good", "work.txt"]]


def begin(world, root, task="t1"):
    return Path(world.json("work-on", "--task", task, cwd=root)["worktree"])


def process(world, root, *args, code=0):
    return world.json("process-reports", *args, cwd=root, code=code)["reports"]


def states(root, task="t1"):
    return {each.id: each.state for each in load_work(root, task).assignments}


def test_a_task_goes_to_a_fresh_reviewer_back_to_a_worker_and_on_to_the_end(world):
    root = project(world, "t1", verify=GOOD)
    tree = begin(world, root)
    assert world.json("handoff", "--task", "t1", cwd=root)["assignment"] == "worker-t1-1"
    head = commit(world, tree, text="good")
    assert report(world, root, "t1")["head"] == head
    (outcome,) = process(world, root)
    assert (outcome["status"], outcome["next"], world.panes()) == ("accepted", "overseer handoff --task t1", [])
    assert "grep -q good" in Path(current(root, "t1").verify_log).read_text()
    assert (report(world, root, "t1")["status"], process(world, root)) == ("duplicate", [])
    assert world.json("work-on", "--task", "t1", cwd=root)["progress"] == "succeeded"

    assert [world.json("handoff", "--task", "t1", cwd=root)["status"] for _ in range(2)] == ["started", "reused"]
    report(world, root, "t1", "error", "It lacks a test.\n## Answer\nyes")
    assert [(each["status"], each["result"]) for each in process(world, root)] == [("accepted", "error")]
    assert world.json("handoff", "--task", "t1", cwd=root)["assignment"] == "worker-t1-2"
    assert "> The reviewer did not accept the work: It lacks a test." in heard(world)[-1]
    commit(world, tree, "test.txt")
    for _ in range(2):
        report(world, root, "t1")
        process(world, root)
        last = world.json("handoff", "--task", "t1", cwd=root)
    assert (last["status"], last["assignment"], len(launches(world))) == ("finished", "reviewer-t1-2", 4)
    assert sum("verify" in job.folder.name for job in jobs.all_jobs(root, "t1")) == 2
    assert load_tasks(root).get("t1").status == "in-progress"
    assert ".ace-local" not in world.git(root, "status", "--porcelain")


def test_success_needs_committed_work_on_the_branch(world):
    root = project(world, "t1", copy=[".env"])
    write(root / ".env", "A=1")
    tree = begin(world, root)
    write(tree / "new.txt", "x"), write(tree / "src/__pycache__/x.pyc", "")
    message = report(world, root, "t1", code=1)["message"]
    assert "not committed: new.txt;" in message and "no commit of its own" in message
    commit(world, tree, "new.txt")
    report(world, root, "t1")
    commit(world, tree, "after-the-report.txt")
    (outcome,) = process(world, root, code=1)
    assert outcome["status"] == "error" and "not at the reported commit" in outcome["message"]
    assert states(root) == {"worker-t1-1": "failed", "worker-t1-2": "planned", "reviewer-t1-1": "planned"}


def test_a_reviewer_may_change_nothing(world):
    root = project(world, "t1")
    worked(world, root, "t1")
    commit(world, world.json("handoff", "--task", "t1", cwd=root)["worktree"], "mine.txt")
    assert "may change nothing" in report(world, root, "t1", code=1)["message"]


@pytest.mark.slow
def test_failed_checks_go_back_until_the_attempts_are_spent_and_only_the_captain_retries(world):
    root = project(world, "t1", verify=[["sh", "-c", "echo 2 tests failed; test ! -e work.txt"]], max_attempts=2)
    commit(world, begin(world, root))
    for code in (0, 1):
        report(world, root, "t1")
        (outcome,) = process(world, root, code=1)
        refusal = world.json("handoff", "--task", "t1", cwd=root, code=code)
    assert "> 2 tests failed" in heard(world)[1]
    assert outcome["next"] == "overseer retry --task t1" and "attempts are spent" in refusal["message"]
    assert "attempts are spent" in rows(root)["assignment:worker-t1-3"].summary
    assert (
        "only the Captain"
        in world.json("retry", "--task", "t1", cwd=root, env={"OVERSEER_RUN": "/x"}, code=1)["message"]
    )
    set_mode(world, "t1", "busy")
    assert [world.json("retry", "--task", "t1", cwd=root)["status"] for _ in range(2)] == ["started", "reused"]
    assert len(launches(world)) == 3


def test_checks_run_detached_and_their_end_revises_a_row(world):
    root = project(world, "t1", verify=[["sh", "-c", 'until test -e "$TEST_WORLD/ready"; do sleep 0.05; done']])
    commit(world, begin(world, root))
    report(world, root, "t1")
    assert process(world, root, "--no-wait")[0]["status"] == "verifying"
    assert world.json("handoff", "--task", "t1", cwd=root)["progress"] == "verifying"
    write(world.folder / "ready", "")
    wait_until(lambda: rows(root)["assignment:worker-t1-1"].facts["next"] == "overseer process-reports")
    assert process(world, root)[0]["status"] == "accepted"


def test_a_report_matches_on_every_field_or_not_at_all(world):
    root = project(world, "t1", "t2")
    commit(world, begin(world, root))
    worker, reviewer = load_work(root, "t1").assignments
    right = {"type": "report", "task": "t1", "assignment": worker.id, "role": "worker", "result": "success"}
    forgeries = [("other", {}), (reviewer.report_id, {"assignment": reviewer.id, "role": "reviewer"})]
    forgeries += [(worker.report_id, wrong) for wrong in ({"task": "t2"}, {"role": None}, {"assignment": None})]
    for name, wrong in forgeries:
        path = write_case(root, name, **right | wrong)
        assert [each["status"] for each in process(world, root, code=1)] == ["unmatched"]
        path.unlink()
    assert current(root, "t1").state == "reserved" and runs.latest(root, worker.id).process.alive()
    assert "only a coworker" in world.json("report", "--result", "error", "--summary", "x", cwd=root, code=1)["message"]


def test_silence_is_never_success_unless_a_case_of_its_own_is_open(world):
    root = project(world, "t1")
    set_mode(world, "t1", "busy")
    tree = begin(world, root)

    def coworker():
        return rows(root)["coworker:worker-t1-1"]

    rework = ("handoff", "--task", "t1", "--role", "worker", "--reason", "Carry on")
    assert coworker().facts["status"] == "live"
    assert "is working in its worktree" in world.json(*rework, cwd=root, code=1)["message"]
    set_mode(world, "t1", "")
    await_idle(root, "t1")
    idle = coworker()
    assert (idle.facts["status"], process(world, root)) == ("stale", [])
    write_case(root, "mine", asked_by="worker-t1-1")
    assert coworker().facts["status"] == "live"
    write(tree / "half-done.txt", "Keep me.")
    kill_agent(root, "worker-t1-1")
    assert coworker().revision == idle.revision

    set_mode(world, "t1", "busy")
    assert [world.json(*rework, cwd=root)["status"] for _ in range(2)] == ["started", "reused"]
    assert ((tree / "half-done.txt").read_text(), len(launches(world))) == ("Keep me.", 2)
    assert "is over" in report(world, root, "t1", seat="worker-t1-1", code=1)["message"]


def test_rework_ends_an_idle_agent_first_but_never_drops_its_report(world):
    root = project(world, "t1")
    begin(world, root)
    await_idle(root, "t1")
    rework = ("handoff", "--task", "t1", "--role", "worker", "--reason")
    world.run(*rework, "Try again", cwd=root)
    assert world.panes() == ["api worker-t1-2"]
    report(world, root, "t1", "error", "No database.")
    assert "process-reports" in world.json(*rework, "And again", cwd=root, code=1)["message"]
    assert "--role worker" in process(world, root)[0]["next"]
    assert world.json("handoff", "--task", "t1", cwd=root, code=1)["status"] == "blocked"


def test_cancel_ends_the_agent_and_keeps_the_files_for_later(world):
    root = project(world, "t1")
    assert "task update t1 --status cancelled" in world.run("cancel", "--task", "t1", cwd=root, code=1).stderr
    tree = begin(world, root)
    write(tree / "notes.txt", "Keep me.")
    case = world.json("hitl", "ask", "Which store?", cwd=tree, env=as_seat(root, "worker-t1-1"))["id"]
    for _ in range(2):
        assert f"overseer hitl cancel {case}" in world.run("cancel", "--task", "t1", cwd=root).stdout
    assert (states(root), world.panes()) == ({"worker-t1-1": "cancelled"}, [])
    assert "t1 is cancelled" in world.json("work-on", "--task", "t1", cwd=root, code=1)["message"]
    world.run("task", "update", "t1", "--status", "pending", cwd=root)
    assert (begin(world, root), (tree / "notes.txt").read_text()) == (tree, "Keep me.")
    assert current(root, "t1").id == "worker-t1-2"


@pytest.mark.slow
def test_a_kill_at_any_step_of_processing_then_a_rerun_takes_the_report_once(world):
    root = project(world, verify=[["sh", "-c", f"cat work.txt >> {world.folder}/verified"]], max_active=99)
    seen = set()
    # The number of steps varies a little, so the one between taking a report and closing its file is named.
    for number, step in enumerate(itertools.chain(["/hitl/"], itertools.count(1))):
        write_task(root, task := f"t{number}x")
        head = commit(world, begin(world, root, task), "work.txt", f"{task}\n")
        report(world, root, task)
        killed = killed_at(world, step, "process-reports", cwd=root)
        seen |= {outcome["status"] for outcome in process(world, root)}
        assert number or seen == {"duplicate"}
        assert list(states(root, task).values()) == ["succeeded", "planned"], step
        assert (current(root, task).head, world.panes()) == (head, []), step
        assert (world.folder / "verified").read_text().split().count(task) == 1, step
        assert not [case for case in load_cases(root).items if case.open], step
        if not killed:
            break
    assert seen == {"accepted", "duplicate"}


def test_each_report_to_the_lab_revises_the_projects_session_row(world):
    lab, api = world.lab("api", settings=scripted()), world.folder / "api"
    tell = ("report", "--to", "lab", "--summary")
    assert "not started by a lab" in world.json(*tell, "Early", cwd=api, code=1)["message"]
    world.run("start", "--reconcile", cwd=lab)
    revisions = {rows(lab)["session:api"].revision}
    for summary in ("Login is done.", "Billing is stuck.", "Billing is stuck."):
        world.run(*tell, summary, cwd=api, env=as_seat(api, runs.OVERSEER))
        revisions.add((row := rows(lab)["session:api"]).revision)
    assert ([each["summary"] for each in row.facts["reports"]], len(revisions)) == (
        *(["Login is done.", "Billing is stuck."], 3),
    )


def test_a_lab_bootstraps_a_project_in_place_with_two_agents(world):
    lab = world.lab(settings=scripted())
    write_task(lab, "b1")
    assert "--bootstrap" in world.json("work-on", "--task", "b1", cwd=lab, code=1)["message"]
    started = world.json("work-on", "--task", "b1", "--bootstrap", "../new", cwd=lab)
    assert (started["role"], started["branch"]) == ("bootstrap-worker", None)
    for _ in range(2):
        await_agent(lab, "idle", current(lab, "b1").id)
        report(world, lab, "b1")
        process(world, lab)
        last = world.json("handoff", "--task", "b1", cwd=lab)
    assert (last["status"], last["role"]) == ("finished", "bootstrap-verifier")
    assert [entry["cwd"] for entry in launches(world)] == [str(world.folder / "new")] * 2


def test_a_summary_may_quote_bytes_that_are_not_utf8(world):
    root = project(world, "t1")
    begin(world, root)
    report(world, root, "t1", "error", "caf\udce9 or café")
    assert process(world, root)[0]["summary"] == "caf\ufffd or café"
