"""Users' tmux.conf files, and what differs between tmux versions. `make test-real` runs these on old versions too."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from lab.system.processes import identify
from lab.terminal import Window, terminal
from tests.support.agents import launches, scripted, state
from tests.support.world import wait_until, write


@contextmanager
def attached(*command):
    """Run a tmux client on a terminal of its own. Yields a function that waits until it has shown a text."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    seen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            seen.extend(os.read(ours, 65536))
        return text.encode() in seen

    with subprocess.Popen(["tmux", *command], stdin=theirs, stdout=theirs, stderr=theirs) as client:
        try:
            yield lambda text: wait_until(lambda: shows(text))
        finally:
            client.kill()
            os.close(ours)
            os.close(theirs)


def statuses(world, lab):
    return [each["status"] for each in world.json("start", "--reconcile", cwd=lab)["projects"]]


@pytest.mark.parametrize(
    "conf",
    [
        "set -g destroy-unattached on",
        "new-session -d -s api",
        "set -g base-index 1\nsetw -g pane-base-index 1\nset -g renumber-windows on\nset -g remain-on-exit on\n"
        "set -g default-command 'exit 1'\nset -s exit-empty off\nset -g no-such-option on\n"
        "set-hook -g after-new-session 'split-window -d sleep 600'",
    ],
    ids=["destroy-unattached", "a session of the same name", "many others"],
)
def test_agents_start_and_stay_under_a_users_configuration(world, conf):
    write(world.home / ".tmux.conf", conf + "\n")
    lab = world.lab("api", "web", settings=scripted())
    assert statuses(world, lab) == ["started"] * 2
    assert statuses(world, lab) == ["reused"] * 2
    assert len(launches(world)) == 2


def test_an_agent_in_the_users_session_outlives_a_detach_and_other_sessions_do_not(world):
    write(world.home / ".tmux.conf", "set -g destroy-unattached on\n")
    root = world.repo("api", scripted())
    shell = "echo ready; sleep 600"
    with attached("new", "-s", "api", shell) as api_shows, attached("new", "-s", "own", shell) as own_shows:
        api_shows("ready")
        own_shows("ready")
        world.run("start", "--scope", "project", cwd=root)
    wait_until(lambda: world.tmux("list-sessions", "-F", "#S #{session_attached}") == "api 0")
    assert state(root).first_turn == "confirmed" and state(root).agent != "dead"


def test_a_server_that_exits_when_unattached_is_named_by_start_and_doctor(world):
    conf = write(world.home / ".tmux.conf", "set -s exit-unattached on\n")
    lab = world.lab("api", settings=scripted())
    assert f"{conf}: tmux's option `exit-unattached`" in str(world.json("doctor", cwd=lab, code=1))
    assert "`exit-unattached` is on" in world.run("start", "--reconcile", cwd=lab, code=1).stdout
    assert launches(world) == []
    wait_until(lambda: not world.processes())
    with attached("new", "echo ready; sleep 600") as shows:
        shows("ready")
        conf.unlink()
        assert "`exit-unattached` is on" in str(world.json("doctor", cwd=lab, code=1))


def test_a_path_with_dollars_names_the_same_agent_at_the_next_start(world):
    root = world.repo("$HOME/a\\$b ${c} $", scripted())
    assert world.json("start", "--scope", "project", cwd=root)["status"] == "started"
    assert [(pane.root, pane.label) for pane in terminal().panes()] == [(str(root), f"overseer-{root.name}")]
    assert world.json("start", "--scope", "project", cwd=root)["status"] == "reused"


def test_an_announcement_reaches_the_client_of_every_session(world):
    shell = "echo ready; sleep 600"
    with attached("new", "-s", "one", shell) as one_shows, attached("new", "-s", "two", shell) as two_shows:
        one_shows("ready")
        two_shows("ready")
        terminal().announce("-api:100%d#{pid}")
        one_shows("-api:100%d#{pid}")
        two_shows("-api:100%d#{pid}")


def test_a_pane_that_dies_after_it_was_listed_is_closed_when_it_is_replaced(world):
    tmux, window = terminal(), Window("api", "overseer-api", world.folder, world.folder, ["sleep", "600"])
    (old,) = tmux.open([window], [])
    seen = tmux.panes()
    os.kill(old.pid, signal.SIGKILL)
    wait_until(lambda: not identify(old.pid))
    (new,) = tmux.open([replace(window, replaces=seen)], seen)
    assert world.panes("#{pane_id}") == [new.id]
