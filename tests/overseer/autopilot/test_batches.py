"""Approved tasks land together, judged by git and by the runs of `verify`."""

import pytest

from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, project, script, seats
from tests.support.work import commit
from tests.support.world import wait_until, write

pytestmark = pytest.mark.slow
ORDER = ["t3", "t1", "t4", "t2"]


def approved(world, check="true", **options):
    """Four tasks that were approved while the autopilot stood still."""
    verify = [["sh", "-c", f'echo >>"$TEST_WORLD/runs"; {check}']]
    root = project(world, *ORDER, approval="captain", verify=verify, max_attempts=1, **options)
    world.run("run", *ORDER, cwd=root)
    cases = [auto.approval(root, task) for task in ORDER]
    world.run("stop", "--all", "--yes", cwd=root)
    for case in cases:
        world.run("hitl", "answer", case.id, "yes", cwd=root)
    write(world.folder / "runs", "")
    return root


def added(world, root):
    log = world.git(
        root, "log", "--first-parent", "-m", "--reverse", "--format=", "--name-only", "main", "--", "t*.txt"
    )
    return [name.removesuffix(".txt") for name in log.split()]


def test_a_batch_takes_one_run_and_one_move_and_ships_at_its_tip(world):
    step = {"name": "note", "command": ["sh", "-c", 'git rev-parse HEAD >>"$TEST_WORLD/shipped"']}
    root = approved(world, ship={"steps": [step]})
    moves = len(world.git(root, "reflog", "main").splitlines())
    world.run("advance", cwd=root)
    assert await_end(root, *ORDER) == ["done"] * 4
    assert (added(world, root), (world.folder / "runs").read_text()) == (ORDER, "\n")
    assert len(world.git(root, "reflog", "main").splitlines()) == moves + 1
    assert (world.folder / "shipped").read_text().split() == [world.git(root, "rev-parse", "main")] * 4


def test_a_red_batch_sends_back_only_the_culprit_with_its_log(world):
    root = approved(world, "if test -e t4.txt -a -e trap; then echo 'It is trapped.'; exit 1; fi")
    commit(world, root, "trap")
    script(world, "worker-t4-2", "await never")
    world.run("advance", cwd=root)
    assert await_end(root, "t3", "t1", "t2") == ["done"] * 3
    assert "It is trapped." in wait_until(lambda: heard(world, "worker-t4-2"))[0]
    assert added(world, root) == ["t3", "t1", "t2"]
    assert [len(seats(root, task)) for task in ORDER] == [2, 2, 3, 2]


def test_a_base_that_moves_during_every_run_becomes_a_need(world):
    pause = 'cd "$TEST_WORLD"; test ! -e busy || { touch began; while test -e began; do sleep .05; done; }'
    root = project(world, "t1", approval="captain", verify=[["sh", "-c", pause]])
    world.run("run", "t1", cwd=root)
    auto.approval(root, "t1")
    busy, began = write(world.folder / "busy", ""), world.folder / "began"
    commit(world, root, "first.txt")
    auto.answer(root, "t1")
    for number in range(5):
        wait_until(began.exists)
        commit(world, root, f"mine-{number}.txt")
        began.unlink()
    assert "5 times in a row" in auto.await_phase(root, "t1", "held", "captain").reason
    busy.unlink()
    world.run("run", "t1", cwd=root)
    assert await_end(root, "t1") == ["done"] and len(seats(root, "t1")) == 2
