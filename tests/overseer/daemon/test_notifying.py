import json
import os
import pty
import subprocess

import anyio
import pytest

from lab import membership
from lab.terminal import terminal
from observe.status.reading import read_status
from overseer.daemon import lookout, notifying
from overseer.notify import local
from tests.support.agents import kill_agent, scripted
from tests.support.desk import Desk
from tests.support.eyes import QUICK, kill_eyes
from tests.support.serving import serving, until
from tests.support.trackers import write_case
from tests.support.world import wait_until, write


def recording(world, name="told"):
    return {"command": ["sh", "-c", 'cat >> "$0"', str(world.folder / name)]}


def told(world, name="told"):
    path = world.folder / name
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


@pytest.mark.slow
def test_each_need_is_told_once_across_a_restart_and_without_private_text(world):
    # A server that the settings lack degrades its source without any request.
    remote = {"remote": {"pull_requests": [{"server": "nowhere", "repo": "a/b", "number": 1}]}}
    settings = scripted(start={"scope": "project"}, eyes=QUICK, notify=recording(world), observe=remote)
    root = world.repo("api", settings)
    world.run("start", cwd=root)
    wait_until(lambda: told(world))
    write_case(root, "q1", title="Buy Initech?")
    wait_until(lambda: len(told(world)) == 2)
    assert told(world)[1] == {
        "schema": "overseer.notification/v1",
        "id": next(need.key for need in read_status(root).needs if need.kind == "question"),
        "project": "api",
        "kind": "question",
        "severity": "blocker",
        "message": "api: a question awaits an answer",
    }
    kill_eyes(root)
    write_case(root, "q2", kind="approval")
    world.run("eyes", "start", cwd=root)
    wait_until(lambda: len(told(world)) >= 3)
    kill_agent(root)
    wait_until(lambda: told(world)[-1]["kind"] == "dead")
    assert [each["kind"] for each in told(world)] == ["degraded", "question", "approval", "dead"]


def test_no_need_is_looked_for_while_nothing_changes(world, monkeypatch):
    root = world.repo("api", {"eyes": {"interval": 0.05}})
    Desk(root, "worker").launch()
    looks = []
    monkeypatch.setattr(lookout, "_NOTIFY_AFTER", 0)
    monkeypatch.setattr(notifying, "notify", lambda *args: looks.append(args))

    async def serve():
        async with serving(root) as (served, _):
            await until(lambda: looks)
            before, goal = len(looks), served.observations + 100
            await until(lambda: served.observations >= goal)
            assert len(looks) == before
            write_case(root, "q1")
            await until(lambda: len(looks) > before)

    anyio.run(serve)


def test_a_need_that_returns_is_new_but_one_that_was_unreadable_is_not(world):
    root = world.repo("api", {"notify": recording(world)})
    for change in ("asked", "broken", "asked", "answered", "asked"):
        path = write_case(root, "q1", answer="A" * (change == "answered"))
        if change == "broken":
            write(path, b"\xff")
        notifying.notify(root, all_read=True)
    assert [each["kind"] for each in told(world)] == ["question", "invalid", "question"]


def test_a_project_uses_its_labs_channels_unless_it_has_its_own(world):
    lab, api = world.lab("api", settings={"notify": recording(world)}), world.folder / "api"
    membership.join(api, lab)
    write_case(api, "q1")
    notifying.notify(api, all_read=True)
    world.settings(api, {"notify": recording(world, "own")})
    write_case(api, "q2")
    notifying.notify(api, all_read=True)
    assert (len(told(world)), len(told(world, "own"))) == (1, 1)


@pytest.mark.parametrize(
    ("command", "failure"), [(["false"], "exit status 1"), (["absent"], "absent"), (["sleep", "600"], "it was ended")]
)
def test_a_failing_command_is_logged(world, monkeypatch, command, failure):
    if command[0] == "sleep":
        monkeypatch.setattr(local, "COMMAND_SECONDS", 0.1)
    root = world.repo("api", {"notify": {"command": command}})
    write_case(root, "q1")
    notifying.notify(root, all_read=True)
    assert f"notify.command failed: {failure}" in world.run("eyes", "log", cwd=root).stdout


@pytest.mark.parametrize("passthrough", ["on", "off"])
def test_osc_9_reaches_the_terminal_and_no_program(world, passthrough):
    typed = world.folder / "typed"
    world.tmux("new-session", "-d", f"stty raw; echo ready; cat > {typed}")
    world.tmux("set-option", "-g", "allow-passthrough", passthrough, check=False)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    seen = bytearray()

    def shows(text):
        try:
            seen.extend(os.read(ours, 65536))
        except BlockingIOError:
            return text in seen
        return False

    with subprocess.Popen(["tmux", "attach"], stdin=theirs, stdout=theirs, stderr=theirs) as client:
        try:
            wait_until(lambda: shows(b"ready"))
            terminal().alert("api\a\x1b[2J: a question")
            wait_until(lambda: shows(b"\x1b]9;api [2J: a question\a"))
        finally:
            client.kill()
            os.close(ours)
            os.close(theirs)
    assert b"Ptmux" not in seen
    assert typed.read_bytes() == b""
