"""Tasks that are handed over reach `done` by themselves, and the overseer hears only what calls for judgement."""

import pytest

from lab.cases import load_cases
from lab.work import load_work
from overseer import questions
from tests.support import autopilot as auto
from tests.support.autopilot import answer, await_end, await_phase, heard, needs, project, script, seats
from tests.support.eyes import let_the_eyes_look, named
from tests.support.trackers import rows, write_task
from tests.support.work import as_seat, commit
from tests.support.world import wait_until, write


@pytest.mark.slow
def test_from_the_lab_a_task_goes_through_rework_approval_and_steps_to_a_pruned_worktree(world):
    steps = [{"name": "release", "command": ["sh", "-c", 'echo "$OVERSEER_TASK" >> "$TEST_WORLD/released"']}]
    root = project(world, "t1", approval="captain", setup=[["true"]], ship={"steps": steps})
    write_task(root, "t2", dependencies=["t1"])
    lab = world.lab("api")
    script(world, "reviewer-t1-1", "report error 'It lacks a test.'")
    assert world.json("run", "api/t1", "t2", "--dry-run", cwd=lab)["status"] == "dry_run"
    assert not (root / ".ace-local").exists()
    assert world.json("run", "api/t1", "t2", cwd=lab)["status"] == "running"

    case = auto.approval(root, "t1")
    assert "It lacks a test." in heard(world, "worker-t1-2")[0]
    assert needs(world, lab) == [("approval", case.id)]
    assert world.json("why", "t2", cwd=lab)["waits_for"] == "dependency"
    answer(root, "t1")
    answer(root, "t2")
    assert await_end(root, "t1", "t2") == ["done", "done"]

    assert (world.folder / "released").read_text().split() == ["t1", "t2"]
    assert world.git(root, "ls-files", "t*.txt").split() == ["t1.txt", "t2.txt"]
    assert (world.git(root, "branch", "--format=%(refname:short)"), world.panes(), needs(world, lab)) == (
        "main",
        [],
        [],
    )
    told = world.json("why", "api/t1", cwd=lab)
    assert (told["phase"], told["waits_for"], told["timeline"][-1]["event"]) == ("done", "nothing", "done")
    assert "t1 is done" in world.run("run", "t1", cwd=lab, code=1).stderr
    assert "nothing to cancel" in world.run("cancel", "--task", "t1", cwd=lab, code=1).stderr


@pytest.mark.slow
def test_the_overseer_is_woken_for_an_error_and_a_question_and_once_at_the_end(world):
    root = project(world, "t1", "t2", "t3", sections={"start": {"scope": "project"}})
    script(world, "overseer.next", 'overseer ack --wake "$id"')
    script(world, "worker-t2-1", "await fail; report error 'No database.'")
    script(world, "worker-t3-1", "await ask; overseer hitl ask 'Which store?'")
    script(world, "worker-t3-1.next", "usual")
    world.run("start", cwd=root)

    def woken(number):
        return set(named(wait_until(lambda: heard(world, "overseer")[number:], 120)[0]))

    assert woken(1) >= {"task:t1"}
    overseer = as_seat(root, "overseer")
    world.run("run", "--ready", cwd=root, env=overseer)
    await_end(root, "t1")
    write(world.folder / "fail", "")
    assert woken(2) == {"assignment:worker-t2-1"}
    assert auto.standing(root, "t2").waits_for == "overseer"
    world.run("handoff", "--task", "t2", "--role", "worker", "--reason", "It is up now", cwd=root, env=overseer)
    await_end(root, "t2")
    write(world.folder / "ask", "")
    (key,) = woken(3)
    world.run("hitl", "answer", key.removeprefix("hitl:"), "Postgres", cwd=root)
    await_end(root, "t3")
    assert woken(4) == {"autopilot"}
    assert "The Captain's answer: Postgres" in heard(world, "reviewer-t3-1")[0]
    let_the_eyes_look(root, times=4)
    assert (len(heard(world, "overseer")), world.json("observe", "--pending", cwd=root)["rows"]) == (5, [])


@pytest.mark.slow
def test_dispatch_auto_takes_each_task_but_the_private_the_released_and_a_coworkers_own(world):
    root = project(world, "t1", "t2", dispatch="auto")
    write_task(root, "p1", folder="_overseer")
    script(world, "worker-t1-1", "overseer task create 'My own idea'; usual")
    world.run("run", "--release", "t2", cwd=root)
    world.run("advance", cwd=root)
    await_end(root, "t1")
    write_task(root, "t3")
    await_end(root, "t3")
    assert sorted(path.name.split("-")[1] for path in (world.folder / "heard").glob("worker-*")) == ["t1", "t3"]
    assert len(rows(root)["queue"].facts["ready"]) == 2


def test_a_task_that_was_begun_with_work_on_or_taken_back_moves_only_when_told(world):
    root = project(world, "t1", "t2", eyes={"enabled": False})
    script(world, "worker-t2-1", "await go; usual")
    world.run("work-on", "--task", "t1", cwd=root)
    assert "nothing moves" in world.json("run", "t2", cwd=root)["message"]
    assert [step["step"] for step in world.json("advance", "--dry-run", cwd=root)["steps"]] == ["begin"]
    assert [step["task"] for step in world.json("advance", cwd=root)["steps"]] == ["t2"]
    world.run("run", "--release", "t2", cwd=root)
    write(world.folder / "go", "")
    for task in ("t1", "t2"):
        assert await_phase(root, task, waits_for="captain").next == "overseer process-reports"
    assert world.json("advance", cwd=root)["steps"] == []


@pytest.mark.slow
def test_an_idle_coworker_gets_one_reminder_and_then_a_new_attempt_until_they_are_spent(world):
    root = project(world, "t1", max_attempts=2)
    script(world, "worker-t1-1", ":")
    script(world, "worker-t1-2", "exit 3")
    world.run("run", "t1", cwd=root)
    assert await_phase(root, "t1", waits_for="captain").next == "overseer retry --task t1"
    assert [len(heard(world, f"worker-t1-{attempt}")) for attempt in (1, 2)] == [2, 1]
    assert needs(world, root) == [("attempts_spent", "t1")]
    world.run("retry", "--task", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"]


@pytest.mark.slow
def test_the_captains_no_spends_no_attempt_and_an_unclear_answer_is_asked_again(world):
    root = project(world, approval="auto", max_attempts=1)
    write_task(root, "t1", risk="critical")
    world.run("run", "t1", cwd=root)
    first = answer(root, "t1", "No objections, merge it")
    assert "it is critical" in first.context
    assert "neither a plain yes nor a no" in answer(root, "t1", "no: call it widget").context
    assert "you declined it before" in answer(root, "t1").context
    assert await_end(root, "t1") == ["done"]
    assert seats(root, "t1") == ["worker-t1-1", "reviewer-t1-1", "worker-t1-2", "reviewer-t1-2"]
    assert "call it widget" in heard(world, "reviewer-t1-2")[0]


@pytest.mark.slow
def test_an_edit_reaches_the_coworker_and_voids_the_review_but_a_note_does_not(world):
    root = project(world, "t1", approval="captain", max_attempts=1)
    script(world, "worker-t1-1", "await edited")
    script(world, "worker-t1-1.next", "usual")
    world.run("run", "t1", cwd=root)
    await_phase(root, "t1", "working", "agent")
    world.run("task", "update", "t1", "--text", "Use five tries.", cwd=root)
    wait_until(lambda: list(root.glob(".ace-local/overseer/runs/worker-t1-1/*/inbox/*")))
    write(world.folder / "edited", "")
    first = auto.approval(root, "t1")
    assert "Use five tries." in heard(world, "worker-t1-1")[1]
    world.run("task", "update", "t1", "--note", "Seen.", cwd=root)
    assert world.json("advance", cwd=root)["steps"] == []
    world.run("task", "update", "t1", "--text", "Use six tries.", cwd=root)
    assert answer(root, "t1").id != first.id
    await_end(root, "t1")
    assert seats(root, "t1")[1:] == ["reviewer-t1-1", "reviewer-t1-2"] and "six" in heard(world, "reviewer-t1-2")[0]


@pytest.mark.slow
def test_an_answer_outlives_its_asker_and_an_assumption_is_put_to_the_captain(world):
    root = project(world, "t1")
    script(world, "worker-t1-1", "overseer hitl ask 'Which store?'; exit 3")
    script(world, "worker-t1-2", "overseer hitl ask 'Which port?' --default 5432 --wait 1s")
    script(world, "worker-t1-2.next", "usual")
    world.run("run", "t1", cwd=root)
    (case,) = wait_until(lambda: load_cases(root).items)
    questions.answer(root, case.id, "Postgres")
    asked = answer(root, "t1")
    assert "Postgres" in heard(world, "worker-t1-2")[0] and "assumed: 5432" in heard(world, "reviewer-t1-1")[0]
    assert "assumed: Which port? 5432" in asked.context
    await_end(root, "t1")
    assert load_work(root, "t1").pruned


@pytest.mark.parametrize("path", ["docs/AGENTS.md", ".github/workflows/ci.yml"])
@pytest.mark.slow
def test_auto_approval_goes_by_the_actual_diff(world, path):
    root = project(world, "t1")
    script(world, "worker-t1-1", f"mkdir -p {path.rpartition('/')[0]}; save {path}; report")
    world.run("run", "t1", cwd=root)
    assert path in auto.approval(root, "t1").context.partition("asked because")[2].splitlines()[0]


@pytest.mark.slow
def test_a_commit_by_hand_is_verified_and_put_to_the_captain_as_unreviewed(world):
    root = project(world, "t1", approval="captain")
    world.run("run", "t1", cwd=root)
    auto.approval(root, "t1")
    head = commit(world, load_work(root, "t1").worktree, "mine.txt")
    case = answer(root, "t1")
    assert (case.page.text("head"), "unreviewed" in case.context) == (head, True)
    await_end(root, "t1")
    record = world.json("record", "--task", "t1", cwd=root)
    assert (len(seats(root, "t1")), record["head"], record["checks"][0]["status"]) == (2, head, "met")
    assert record["review"]["evidence"].startswith("unreviewed")


def test_approval_auto_needs_a_verify(world):
    root = project(world, "t1", verify=())
    assert "auto needs a work.verify" in world.run("run", "t1", cwd=root, code=1).stderr
