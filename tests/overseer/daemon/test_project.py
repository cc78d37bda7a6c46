"""The eyes' process over one project, with the scripted agent."""

import shutil
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from lab import runs
from lab.roots import eyes_pid_file
from observe.ledger import records
from observe.ledger.database import ledger_file
from observe.ledger.pending import pending_rows
from observe.ledger.snapshot import latest
from observe.status.eyes import read_status
from overseer.eyes.arming import arm
from tests.support.agents import await_agent, await_screen, heard, in_terminal, kill_agent, scripted, set_mode, state
from tests.support.eyes import QUICK, await_wake, kill_eyes, let_the_eyes_look, named, wakes, watched_project
from tests.support.trackers import rows, write_case, write_task
from tests.support.world import wait_until, write


def log(world, root):
    return world.run("eyes", "log", cwd=root).stdout


@pytest.mark.slow
def test_open_rows_wake_once_and_then_only_changes_do(world):
    root = watched_project(world, interval=0.005)
    write_task(root, "t1", '# Say "hi" \x1b[31m$(now)')
    write_task(root, "t2", status="done")
    write_case(root, "q1")
    eyes = world.json("start", cwd=root)["eyes"]
    assert (eyes["running"], eyes_pid_file(root).read_text()) == (True, f"{eyes['pid']}\n")

    first = await_wake(world, 1)
    assert named(first) == {key: rows(root)[key].revision for key in ("hitl:q1", "task:t1")}
    assert r'"pending: Say \"hi\" [31m$(now)"' in first
    let_the_eyes_look(root, 1000)
    assert len(heard(world)) == 2

    # Saved whole: at this interval the eyes could read the file while it is empty, and revise the queue first.
    write_task(world.folder, "t1", status="blocked").replace(next(root.glob(".ace-tasks/t1-*/*")))
    assert list(named(await_wake(world, 2))) == ["task:t1", "queue"]
    acked = world.json("ack", "--wake", first.splitlines()[-1], cwd=root)["rows"]
    assert {row["key"]: row["pending"] for row in acked} == {"hitl:q1": False, "task:t1": True}
    assert [row.summary for row in pending_rows(root)] == ["0 tasks can start", "blocked: A task"]
    assert "task:t2" in [row.key for row in latest(root).rows]
    wait_until(lambda: read_status(root).wakes == 2)
    status = world.json("eyes", "status", cwd=root)
    assert (status["pid"], status["breaker"], status["errors"], status["pending"]) == (eyes["pid"], None, [], 2)
    assert f"task:t1 {rows(root)['task:t1'].revision}, seen" in log(world, root)
    ledger = ledger_file(root)  # The newest writes are in its write-ahead log.
    stored = b"".join(path.read_bytes() for path in ledger.parent.glob(f"{ledger.name}*"))
    assert b"task:t1" in stored and b"A task" not in stored


def test_file_events_alone_notice_folders_that_appear_later_or_again(world):
    root = watched_project(world, interval=3000)
    world.run("start", cwd=root)
    write_task(root, "t1")
    assert list(named(await_wake(world, 1))) == ["task:t1", "queue"]
    shutil.rmtree(root / ".ace-tasks")
    write_task(root, "t2")
    wait_until(lambda: "task:t2" in wakes(world)[-1])
    write_task(root, "t2", status="done")
    wait_until(lambda: '"done: A task"' in wakes(world)[-1])
    world.git(root, "worktree", "add", "-q", world.folder / "tree")
    wait_until(lambda: f"worktree:{world.folder}/tree" in wakes(world)[-1])
    write_case(world.folder / "tree", "q1")
    wait_until(lambda: "hitl:q1" in wakes(world)[-1])


def test_changes_while_the_agent_is_busy_join_one_wake_and_the_rest_make_the_next(world):
    root = watched_project(world)
    set_mode(world, "api", "busy")
    world.run("start", cwd=root)
    for number in range(25):
        write_task(root, f"t{number}")
    write_task(root, "t0", status="blocked")
    write_case(root, "q1", answer="A")
    let_the_eyes_look(root)
    assert (len(state(root).messages), read_status(root).pending) == (1, 27)

    set_mode(world, "api", "")
    first, second = await_wake(world, 1), await_wake(world, 2)
    assert (len(named(first)), len(named(second))) == (20, 7)
    assert "And 7 more." in first and "hitl:q1" in named(first)
    assert named(first) | named(second) == {row.key: row.revision for row in pending_rows(root)}


@pytest.mark.slow
def test_killed_eyes_and_agents_lose_and_repeat_nothing(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    write_task(root, "t1")
    await_wake(world, 1)
    dead = kill_eyes(root)
    write_task(root, "t2")
    assert world.json("start", cwd=root)["eyes"]["pid"] != dead
    second = await_wake(world, 2)
    assert list(named(second)) == ["task:t2", "queue"]
    world.run("ack", "--wake", second.splitlines()[-1], cwd=root)

    kill_agent(root)
    write_case(root, "r1", type="report", result="success")
    wait_until(lambda: "All its agents have died" in log(world, root))
    world.run("start", cwd=root)
    assert sorted(named(await_wake(world, 3))) == ["hitl:r1", "task:t1"]
    let_the_eyes_look(root)
    assert len(wakes(world)) == 3


def test_a_dialog_holds_the_wake_and_the_captain_is_told(world):
    root = watched_project(world)
    world.run("start", cwd=root)
    captain = in_terminal(world, "attach", cwd=root)
    wait_until(lambda: world.tmux("list-clients"))
    set_mode(world, "api", "ask")
    write_task(root, "t1")
    await_screen(captain, "Overseer, api: a dialog awaits a person")
    write_task(root, "t2")
    let_the_eyes_look(root)
    assert (len(wakes(world)), log(world, root).count("awaits a person")) == (1, 1)
    set_mode(world, "api", "")
    assert list(named(await_wake(world, 2))) == ["task:t2", "queue"]


def test_an_error_and_the_budget_hold_wakes_across_restarts_until_resumed(world):
    root = watched_project(world, max_wakes_per_hour=1, interval=3000)
    world.run("start", cwd=root)
    await_agent(root, "idle")
    set_mode(world, "api", "error")
    write_task(root, "t1")
    wait_until(lambda: state(root).error)  # Until then, the wake on its way counts against the budget.
    assert "401" in read_status(root).breaker["reason"]
    assert "held until `overseer eyes resume`" in world.run("eyes", "status", cwd=root).stdout
    set_mode(world, "api", "")
    world.run("eyes", "resume", cwd=root)
    assert named(await_wake(world, 2)) == named(wakes(world)[0])

    kill_eyes(root)
    write_task(root, "t2")
    arm(root)
    status = read_status(root)
    assert (status.breaker["kind"], status.pending, len(state(root).messages)) == ("budget", 3, 3)
    world.run("eyes", "resume", cwd=root)
    assert list(named(await_wake(world, 3))) == ["task:t2", "queue"]


def test_a_broken_setting_degrades_and_keeps_the_last_good_one(world):
    root = watched_project(world, mute=["task:quiet*", "queue"])
    world.run("start", cwd=root)
    world.settings(root, "eyes: [")
    assert list(named(await_wake(world, 1))) == ["source-health:settings"]
    assert "settings: config" in read_status(root).errors[0]
    write_task(root, "quiet1")
    write_task(root, "t1")
    assert list(named(await_wake(world, 2))) == ["task:t1"]
    world.settings(root, scripted(eyes=QUICK))
    wait_until(lambda: {"task:quiet1", "source-health:settings"} <= named("\n".join(wakes(world)[2:])).keys())

    world.settings(root, scripted())
    wait_until(lambda: not records.live_server(root) and not eyes_pid_file(root).exists())


def test_a_deadline_wakes_once_unless_cancelled(world):
    root = watched_project(world, interval=3000)
    world.run("start", cwd=root)
    world.run("eyes", "deadline", "later", "--in", "1h30m", cwd=root)
    assert list(read_status(root).deadlines) == ["later"]
    assert world.json("eyes", "deadline", "later", "--cancel", cwd=root)["status"] == "cancelled"
    world.run("eyes", "deadline", "soon", "--in", "soon", cwd=root, code=2)
    world.run("eyes", "deadline", "soon", "--in", "1s", cwd=root)
    assert list(named(await_wake(world, 1))) == ["deadline:soon"]
    assert read_status(root).deadlines == {}


def test_a_damaged_ledger_is_set_aside_and_a_newer_one_is_refused_untouched(world):
    root = watched_project(world)
    write_task(root, "t1")
    write_task(root, "t2", status="done")
    world.run("start", cwd=root)
    world.run("ack", "--wake", await_wake(world, 1).splitlines()[-1], cwd=root)
    let_the_eyes_look(root)
    write(world.folder / "junk", "not a database" * 100).replace(ledger_file(root))
    assert list(named(await_wake(world, 2))) == ["task:t1"]
    assert "set aside" in read_status(root).errors[0]

    world.run("eyes", "stop", cwd=root)
    with closing(sqlite3.connect(ledger_file(root))) as db:
        db.execute("PRAGMA user_version = 99")
    before = ledger_file(root).read_bytes()
    report = world.json("start", cwd=root, code=1)
    assert (report["first_turn"], report["eyes"]["running"]) == ("confirmed", False)
    assert "newer version" in report["message"]
    assert ledger_file(root).read_bytes() == before


def test_failing_writes_lose_and_double_nothing(world):
    root = watched_project(world)
    eyes = psutil.Process(world.json("start", cwd=root)["eyes"]["pid"])
    eyes.rlimit(psutil.RLIMIT_FSIZE, (1000, psutil.RLIM_INFINITY))
    write_task(root, "t1")
    wait_until(lambda: read_status(root).errors)
    assert wakes(world) == []
    eyes.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert list(named(await_wake(world, 1))) == ["task:t1", "queue"]
    let_the_eyes_look(root)
    status = read_status(root)
    assert (len(wakes(world)), status.errors, status.pid) == (1, [], eyes.pid)


@pytest.mark.slow
def test_the_clerk_revives_the_eyes_and_acknowledges_but_a_stop_is_final(world):
    root = world.repo("api", {"start": {"scope": "project"}, "profiles": {"overseer-default": {"harness": "clerk"}}})
    world.run("start", cwd=root)
    dead = kill_eyes(root)
    write_task(root, "t1")
    status = wait_until(lambda: (now := read_status(root)).wakes == 1 and now.pending == 0 and now, 90)
    agent = psutil.Process(runs.latest(root).process.pid)
    assert status.pid not in (dead, *(child.pid for child in agent.children(recursive=True)))
    world.run("stop", "--yes", cwd=root)
    assert read_status(root).pid == status.pid
    world.run("stop", "--all", cwd=root)
    assert not (read_status(root).running or eyes_pid_file(root).exists())


def test_outdated_eyes_are_replaced_and_idle_ones_leave(world, monkeypatch):
    root = watched_project(world)
    old = arm(root).pid
    assert arm(root).pid == old
    monkeypatch.setattr(records, "build", lambda: "upgraded")
    assert arm(root).pid not in (old, None)
    world.settings(root, {"eyes": {"grace": 0.1}})
    wait_until(lambda: not read_status(root).running)
    assert "no agent was left to wake" in log(world, root)


def test_foreground_eyes_serve_until_a_signal_and_never_twice(world):
    root = watched_project(world)
    with world.spawn("eyes", "start", "--foreground", cwd=root) as eyes:
        wait_until(lambda: read_status(root).pid == eyes.pid)
        assert "already serve" in world.run("eyes", "start", "--foreground", cwd=root, code=1).stderr
        assert world.json("start", cwd=root)["eyes"]["pid"] == eyes.pid
        eyes.send_signal(signal.SIGTERM)
        assert eyes.wait() == 0
    assert not eyes_pid_file(root).exists()
