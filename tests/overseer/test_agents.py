import subprocess

import psutil
import pytest

from lab import runs
from lab.system.processes import identify
from tests.support.agents import (
    AGENT,
    await_agent,
    await_screen,
    heard,
    in_terminal,
    launches,
    scripted,
    set_mode,
)
from tests.support.world import OVERSEER, wait_until


def started(world, *ids, settings=None):
    lab = world.lab(*ids, settings=settings or scripted())
    world.run("start", "--reconcile", cwd=lab)
    return lab


def test_send_is_confirmed_and_stays_text(world):
    lab = started(world, "api", "web")
    text = "/quit\n$(touch x) 'é'"
    delivery = world.json("send", "api", "-", cwd=lab, input=text)
    assert delivery["status"] == "confirmed"
    assert heard(world, "api")[1] == f"Message from the Captain:\n\n{text}\n\n{delivery['id']}"
    assert len(heard(world, "web")) == 1
    assert "Did you mean 'api'?" in world.run("send", "apy", "x", cwd=lab, code=1).stderr


def test_a_send_to_a_busy_agent_waits_and_is_not_queued_twice(world):
    set_mode(world, "api", "busy")
    lab = started(world, "api")
    first, second = (world.json("send", "api", "Ship it", "--timeout", "1", cwd=lab, code=1) for _ in range(2))
    assert (first["status"], first["id"]) == ("waiting", second["id"])
    set_mode(world, "api", "error")
    assert "401" in world.json("send", "api", "Another", cwd=lab, code=1)["message"]
    assert sum("Ship it" in message for message in heard(world)) == 1


@pytest.mark.slow
def test_stop_ends_the_whole_family_and_no_stranger(world):
    stubborn = 'trap "" HUP TERM; echo $$ >> ../children; exec sleep 600'
    setsid = "perl -MPOSIX -e 'setsid; exec @ARGV'"  # macOS has no such program.
    script = f"""sh -c '{stubborn}' & ({setsid} sh -c '{stubborn}' &); exec "$@" """
    settings = scripted() | {"harnesses": {"scripted": {"command": ["sh", "-c", script, "sh", *AGENT]}}}
    lab = started(world, "api", settings=settings)
    children = wait_until(lambda: len(pids := (world.folder / "children").read_text().split()) == 2 and pids)
    await_agent(world.folder / "api", "idle")
    with subprocess.Popen(["sleep", "600"], cwd=world.folder / "api") as stranger:
        assert world.json("stop", "api", "--dry-run", cwd=lab)["status"] == "dry_run"
        report = world.json("stop", "api", cwd=lab)
        assert stranger.poll() is None
        stranger.kill()
    assert set(report["agents"][0]["pids"]) == {launches(world)[0]["pid"], *map(int, children)}
    assert not any(identify(pid) for pid in report["agents"][0]["pids"])
    assert world.panes() == []
    assert world.json("stop", "api", cwd=lab)["agents"][0]["status"] == "not_running"
    assert world.json("projects", cwd=lab)["projects"][0]["state"] == "stopped"


def test_stop_asks_before_ending_a_working_agent(world):
    set_mode(world, "api", "busy")
    lab = started(world, "api")
    assert "--yes" in world.run("stop", "--all", cwd=lab, code=1).stderr
    terminal = in_terminal(world, "stop", "api", cwd=lab)
    await_screen(terminal, "api is working. End it anyway? [y/N]")
    assert psutil.pid_exists(launches(world)[0]["pid"])
    terminal("send-keys", "y", "Enter")
    await_screen(terminal, "api: stopped")


def test_stop_all_ends_the_labs_overseer_before_it_can_start_a_project_again(world):
    lab = world.lab("api", "web", settings=scripted())
    world.run("start", "--scope", "lab", cwd=lab)
    alive = {root: runs.latest(root, runs.OVERSEER).process for root in (lab, world.folder / "api")}
    with runs.hold_seat(world.folder / "api", runs.OVERSEER):  # So that the stop gets no further.
        stop = subprocess.Popen([OVERSEER, "stop", "--all", "--yes"], cwd=lab, env=world.env, stdout=subprocess.PIPE)
        wait_until(lambda: not alive[lab].alive(), 30)
        assert alive[world.folder / "api"].alive()
    assert stop.communicate()[0].decode().splitlines()[:3] == ["api: stopped", "web: stopped", "lab: stopped"]
    assert (stop.returncode, world.panes()) == (0, [])


def test_attach_shows_the_pane_and_inside_tmux_switches_the_client(world):
    lab = started(world, "api", "web")
    in_terminal(world, "attach", "api", cwd=lab)

    def clients():
        return "\n".join(f"{client.session_name} {client.window_name}" for client in world.clients())

    wait_until(lambda: clients() == "api overseer-api")
    world.tmux("new-window", "-t", "api:", "-c", lab, OVERSEER, "attach", "web")
    wait_until(lambda: clients() == "web overseer-web")


def test_drift_is_reported_and_a_restart_applies_it_to_one_project(world):
    lab = started(world, "api", "web")
    world.settings(lab, scripted(profile={"args": ["new"]}))
    api = world.json("start", "--reconcile", cwd=lab)["projects"][0]
    assert (api["status"], api["drift"]) == ("reused", ["profile"])
    assert "overseer start --restart api" in api["message"]
    assert world.json("start", "--restart", "api", "--yes", cwd=lab)["status"] == "started"
    assert [entry["argv"] for entry in launches(world, "api")] == [[], ["new"]]
    drifts = [each["drift"] for each in world.json("start", "--reconcile", cwd=lab)["projects"]]
    assert drifts == [[], ["profile"]]


def test_a_restart_that_cannot_start_stops_nothing(world):
    lab = started(world, "api")
    world.settings(lab, scripted() | {"harnesses": {"scripted": {"command": ["no-such-agent"]}}})
    world.run("start", "--restart", "api", "--yes", cwd=lab, code=1)
    assert runs.latest(world.folder / "api").process.alive()
