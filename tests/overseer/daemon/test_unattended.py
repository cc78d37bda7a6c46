"""Restarting a dead overseer, and holding off idle sleep."""

import os
import signal
import sys
from dataclasses import replace

import psutil
import pytest

from lab import runs
from lab.system.files import write_record
from observe.ledger.records import make_eyes_dir
from observe.status.eyes import read_status
from overseer.daemon import awake, restarts
from tests.support.agents import await_agent, launches, scripted, set_mode, state
from tests.support.callers import seat_env
from tests.support.eyes import QUICK, kill_eyes, watched_project
from tests.support.world import wait_until, write


def await_launch(world, root, number):
    wait_until(lambda: len(launches(world, root.name)) >= number and state(root).first_turn == "confirmed", 60)


def test_a_labs_dead_overseers_come_back_unannounced_and_a_stopped_one_stays_down(world):
    told = world.folder / "told"
    eyes = QUICK | {"restart_overseers": True, "grace": 0.5}
    lab = world.lab("api", "web", settings=scripted(eyes=eyes, notify={"command": ["sh", "-c", f"cat >> {told}"]}))
    api = world.folder / "api"
    world.run("start", "--scope", "lab", cwd=lab)
    world.run("stop", "web", "--yes", cwd=lab)
    world.tmux("kill-server")
    await_launch(world, api, 2)
    await_launch(world, lab, 2)
    wait_until(lambda: "Restart 1 of 5: it runs again." in world.run("eyes", "log", cwd=api).stdout)
    assert sorted(world.panes("#{session_name}")) == ["api", "overseer"]
    assert len(launches(world, "web")) == 1 and not told.exists()


def test_the_death_is_told_once_the_restarts_are_spent(world):
    told = world.folder / "told"
    world.settings(world.home, {"notify": {"command": ["sh", "-c", f"cat >> {told}"]}})
    root = watched_project(world, restart_overseers=True)
    world.run("start", cwd=root)
    record = {"count": len(restarts.RESTARTS.delays), "at": 0, "run": runs.latest(root).id}
    write_record(make_eyes_dir(root) / "restarts.json", record)
    os.kill(runs.latest(root).process.pid, signal.SIGKILL)
    wait_until(lambda: told.exists() and '"dead"' in told.read_text())
    assert len(launches(world)) == 1


@pytest.mark.parametrize(
    ("record", "lived", "number"),
    [
        ({}, 5, 1),
        ({"count": 2, "run": "ours"}, 5, 3),
        ({"count": 2}, 5, 3),
        ({"count": 5, "run": "ours"}, 5, None),
        ({"count": 5, "run": "another"}, 5, 1),
        ({"count": 5, "run": "ours", "at": 1}, 600, 1),
        ({"count": 2, "run": "ours", "at": 700}, 600, 3),
    ],
)
def test_restarts_back_off_and_end(world, record, lived, number):
    root = world.repo("api", {"eyes": {"restart_overseers": True}})
    seat_env(root, alive=False)
    run = runs.latest(root)
    os.utime(write(run.folder / "signals.jsonl", ""), (lived, lived))
    write_record(
        make_eyes_dir(root) / "restarts.json", record | ({"run": run.id} if record.get("run") == "ours" else {})
    )
    due = number and max(lived, record.get("at", 0)) + restarts.RESTARTS.delays[number - 1]
    assert restarts.next_restart(root) == (number and (run, number, due))


def test_no_restart_unless_asked_nor_of_an_agent_in_a_persons_terminal(world):
    root = world.repo("api")
    seat_env(root, alive=False)
    assert not restarts.next_restart(root)
    world.settings(root, {"eyes": {"restart_overseers": True}})
    assert restarts.next_restart(root)
    runs.save(replace(runs.latest(root), foreground=True))
    assert not restarts.next_restart(root)


def stand_in(world, script):
    write(world.bin / awake.inhibitors()[0][0], f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_sleep_is_held_off_while_an_agent_works_and_never_outlives_the_eyes(world):
    holder = world.folder / "holder"
    stand_in(world, f'echo $$ > {holder}.new; mv {holder}.new {holder}; shift $(($# - 1)); exec "$1"')
    root = watched_project(world, keep_awake=True)
    world.run("start", cwd=root)

    def await_hold():
        return psutil.Process(int(wait_until(lambda: holder.exists() and holder.read_text())))

    def await_release(process):
        wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
        holder.unlink()

    set_mode(world, "api", "busy")
    world.run("send", ".", "Work.", cwd=root)
    process = await_hold()
    settings = scripted(start={"scope": "project"}, eyes=QUICK)
    world.settings(root, settings)
    await_release(process)
    world.settings(root, settings | {"eyes": QUICK | {"keep_awake": True}})
    process = await_hold()
    kill_eyes(root)
    await_release(process)


@pytest.mark.skipif(sys.platform == "darwin", reason="caffeinate needs no permission")
def test_where_sleep_may_not_be_held_off_idleness_is(world):
    held = world.folder / "held"
    stand_in(world, f'case $1 in *sleep*) echo "Access denied" >&2; exit 1;; esac; echo $1 > {held}; exec cat')
    root = watched_project(world, keep_awake=True)
    set_mode(world, "api", "busy")
    world.run("start", cwd=root)
    assert wait_until(lambda: held.exists() and held.read_text()) == "--what=idle\n"
    assert not read_status(root).errors


def test_a_hold_that_is_refused_shows_in_the_status(world):
    stand_in(world, "echo 'Failed to inhibit: Access denied' >&2; exit 1")
    root = watched_project(world, keep_awake=True)
    set_mode(world, "api", "busy")
    world.run("start", cwd=root)
    await_agent(root, "working")
    [error] = wait_until(lambda: read_status(root).errors)
    assert "Idle sleep cannot be held off" in error and "Access denied" in error
