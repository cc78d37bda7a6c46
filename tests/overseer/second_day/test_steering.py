"""A message to a task is read by a worker before the task can merge."""

from dataclasses import replace

import pytest

from lab.lifecycle import steps
from lab.lifecycle.decide import decide
from lab.work.notes import Message, Notes
from tests.support import autopilot as auto
from tests.support import views
from tests.support.autopilot import await_end, await_phase, heard, needs, project, script, seats
from tests.support.world import wait_until, write

WORDS = "Say 'Sign in', $(not) \"Log in\"."


def sent(view, to=None):
    return replace(view, notes=Notes(messages=(Message(WORDS, "the Captain", 1, to),)))


def step(view):
    return decide(view, views.config("auto"), views.NOW).step


def test_a_coworker_is_sent_each_message_once():
    assert step(sent(views.working())) == steps.TellMessages(0)
    assert step(sent(views.working(steered=1))) is None


def test_only_a_worker_or_the_role_that_it_was_sent_to_counts_as_its_reader():
    def read_by(seat, to=None):
        return step(views.having(sent(views.reviewed(), to), seat, heard=1))

    assert isinstance(step(sent(views.reviewed())), steps.Rework)
    assert isinstance(read_by("reviewer-t1-1"), steps.Rework)
    assert read_by("worker-t1-1") == read_by("reviewer-t1-1", to="reviewer-t1-1") == steps.Merge()


def test_a_busy_worker_cannot_report_past_a_message_and_everyone_after_it_reads_it(world):
    root = project(world, "t1", approval="captain", max_attempts=1)
    refused = 'report 2>"$TEST_WORLD/refusal" || { save words.txt "Sign in"; report; }'
    script(world, "worker-t1-1", f"save words.txt 'Log in'; await sent; {refused}")
    world.run("run", "t1", cwd=root)
    wait_until(lambda: heard(world, "worker-t1-1"))
    assert world.json("send", "t1", WORDS, cwd=root)["status"] == "kept"
    write(world.folder / "sent", "")
    assert WORDS in auto.approval(root, "t1").context and WORDS in heard(world, "reviewer-t1-1")[0]
    assert (
        "Say 'Sign in'" in (world.folder / "refusal").read_text() and WORDS in world.run("why", "t1", cwd=root).stdout
    )
    assert world.git(root, "show", "overseer/t1:words.txt") == "Sign in" and len(seats(root, "t1")) == 2


@pytest.mark.slow
def test_a_message_before_the_start_or_at_the_approval_reaches_a_worker_and_a_late_one_is_refused(world):
    root = project(world, "t1", approval="captain", max_attempts=1)
    world.run("send", "t1", "First.", cwd=root)
    world.run("run", "t1", cwd=root)
    auto.approval(root, "t1")
    world.run("send", "t1", "-", input="Second.", cwd=root)
    assert (
        "Second." in wait_until(lambda: heard(world, "worker-t1-2"))[0] and "First." in heard(world, "worker-t1-1")[0]
    )
    wait_until(lambda: heard(world, "reviewer-t1-2"))
    auto.answer(root, "t1")
    await_end(root, "t1")
    assert "nobody would read" in world.run("send", "t1", "Third.", cwd=root, code=1).stderr


@pytest.mark.parametrize("command", [["run", "t1"], ["send", "t1", "The key is in the vault."]])
@pytest.mark.slow
def test_with_no_overseer_a_workers_error_is_the_captains_at_once(world, command):
    root = project(world, "t1")
    script(world, "worker-t1-1", "report error 'I lack a key.'")
    world.run("run", "t1", cwd=root)
    assert await_phase(root, "t1", "failed", "captain").next == "overseer run t1"
    assert needs(world, root) == [("work_failed", "t1")]
    world.run(*command, cwd=root)
    assert await_end(root, "t1") == ["done"] and "I lack a key." in heard(world, "worker-t1-2")[0]
