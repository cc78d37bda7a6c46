import os
import time

from lab import runs
from lab.agents.receipts import died_at
from observe.status.reading import read_status
from tests.support.agents import await_agent, kill_agent, scripted, state
from tests.support.eyes import watched_project
from tests.support.world import wait_until


def start_and_idle_for_hours(world, root):
    world.run("start", cwd=root)
    await_agent(root, "idle")
    run, long_ago = runs.latest(root), time.time() - 5 * 3600
    os.utime(run.folder / "signals.jsonl", (long_ago, long_ago))
    return run


def test_the_eyes_date_a_death_even_if_tmux_is_gone(world):
    root = watched_project(world)
    run, before = start_and_idle_for_hours(world, root), time.time() - 1
    world.tmux("kill-server")
    wait_until((run.folder / "died").exists)
    [need] = read_status(root).needs
    assert need.kind == "dead" and before <= need.since <= time.time()


def test_without_the_eyes_the_pane_dates_a_death(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    run, before = start_and_idle_for_hours(world, root), time.time() - 1
    kill_agent(root)
    wait_until(lambda: before <= died_at(run, state(root)) <= time.time())
    world.tmux("kill-server")
    assert died_at(run, state(root)) < before
