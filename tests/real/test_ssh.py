"""A lab and a host on real OpenSSH: one connection, the user's settings, and each way in which it fails."""

import os
import signal
import subprocess

import pytest

from tests.support import autopilot as auto
from tests.support.agents import await_screen, in_terminal, launches, scripted
from tests.support.hosts import entry, lab_with, link_state, servers
from tests.support.sshd import running_box, ssh_agent
from tests.support.trackers import write_case
from tests.support.world import OVERSEER, new_world, wait_until, write


@pytest.fixture
def box(world, tools):
    with running_box(world) as box:
        yield box


def test_one_connection_carries_every_command_and_nothing_of_this_machines(world, box):
    remote = box.world
    api = remote.repo("my api's", scripted())
    write(remote.home / ".bashrc", "printf 'Welcome'\n")
    (remote.home / "my bin").mkdir()
    (remote.home / "my bin/overseer").symlink_to(OVERSEER)
    world.settings(world.home, {"hosts": {"box": box.entry | {"overseer": "~/my bin/overseer"}}})
    write(box.config, box.config.read_text() + "  SendEnv LAB_*\n  ForwardAgent yes\n  RequestTTY force\n")
    write(box.config, box.config.read_text() + "  SessionType none\n  StdinNull yes\n  ForkAfterAuthentication yes\n")
    world.env |= {"LAB_KEY": "sk-lab"}
    with ssh_agent(world):
        lab = world.lab(settings=scripted())
        world.run("projects", "add", f"box:{api}", "--id", "api", cwd=lab)
        assert world.json("start", "--reconcile", cwd=lab)["status"] == "ready"
        title = "$(touch pwned); 'a' \"b\" ~ *"
        assert world.json("task", "create", title, "--project", "api", cwd=lab)["title"] == title
        assert world.json("status", cwd=lab)["projects"][0]["tasks"]["by_status"] == {"pending": 1}
        assert [each["link"] for each in world.json("hosts", cwd=lab)["hosts"]] == ["up"]
    assert box.logins == 1 and len(launches(remote)) == 1
    assert not {"LAB_KEY", "SSH_AUTH_SOCK"} & servers(remote)[-1].environ().keys()

    if not os.getuid():  # An sshd that is not root cannot give out a terminal.
        terminal = in_terminal(world, "attach", "api", cwd=lab)
        await_screen(terminal, "[api]")
        assert [client.session_name for client in remote.clients()] == ["api"]


def test_a_link_that_is_killed_or_frozen_comes_back_and_nothing_is_lost(world, box):
    remote = box.world
    api = auto.project(remote, "t1", approval="captain")
    auto.script(remote, "worker-t1-1", "await go; usual")
    told = world.folder / "told"
    notify = {"command": ["sh", "-c", f'cat >>"{told}"']}
    lab = lab_with(world, {"box": [api]}, settings={"notify": notify})
    world.run("run", "api/t1", cwd=lab)

    box.cut()
    wait_until(lambda: box.logins == 2 and link_state(lab) == "up", 60)
    box.cut(signal.SIGSTOP)
    wait_until(lambda: box.logins == 3 and link_state(lab) == "up", 90)
    assert not told.exists()

    box.stop()
    wait_until(lambda: told.exists() and '"kind": "host_down"' in told.read_text(), 60)
    assert world.json("status", cwd=lab)["projects"][0]["agent"]["state"] == "unknown"
    write(remote.folder / "go", "")
    auto.approval(api, "t1")
    box.start()
    wait_until(lambda: '"project": "api", "kind": "approval"' in told.read_text(), 120)
    box.cut()
    world.run("approve", "api/t1", cwd=lab)
    assert auto.await_end(api, "t1") == ["done"]
    assert (auto.seats(api, "t1"), len(told.read_text().splitlines())) == (["worker-t1-1", "reviewer-t1-1"], 2)


def test_doctor_names_each_fault_of_a_host(world, box):
    remote = box.world
    api = remote.repo("api", {"profiles": {"overseer-default": {"harness": "pi"}}})
    write_case(api, "q1")
    lab = lab_with(world, {"box": [api]}, settings=scripted())

    def errors():
        findings = world.json("doctor", cwd=lab, code=1)["findings"]
        return " ".join(f"{each['message']} {each['remedy']}" for each in findings if each["status"] == "error")

    known = box.known_hosts.read_text()
    write(box.known_hosts, "")
    assert "its host key is unknown. Run `ssh -F" in errors()
    assert box.known_hosts.read_text() == ""
    write(box.known_hosts, f"box {(box.folder / 'stranger.pub').read_text()}")
    assert "its host key has changed" in errors()
    write(box.known_hosts, known)

    (box.folder / "authorized").rename(box.folder / "withdrawn")
    assert "it refused the login" in errors()
    world.settings(world.home, {"hosts": {"box": box.entry | {"overseer": "overseer"}}})
    (box.folder / "withdrawn").rename(box.folder / "authorized")
    assert "`overseer` is missing there" in errors()

    world.settings(world.home, {"hosts": {"box": box.entry}})
    said = errors()
    assert "pi" in said and "PATH is not that of a login shell" in said


@pytest.mark.skipif(os.getuid() != 0, reason="entering another process's namespaces takes root")
def test_a_host_in_namespaces_of_its_own_works_without_seeing_the_lab(world):
    hide = 'mount -t tmpfs hidden "$0" && exec sleep 600'
    with new_world() as inside:
        api = auto.project(inside, "t1")
        auto.script(inside, "worker-t1-1", f'ls {world.folder} >"$TEST_WORLD/seen"; usual')
        argv = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", hide, world.folder]
        with subprocess.Popen(argv, env=inside.env) as container:
            try:
                (init,) = wait_until(lambda: [each for each in inside.processes() if each.name() == "sleep"])
                enter = ["nsenter", f"--target={init.pid}", "--mount", "--pid", *entry(inside)["command"]]
                world.settings(world.home, {"hosts": {"dev": {"command": enter}}})
                lab = lab_with(world, {"dev": [api]})
                world.run("run", "api/t1", cwd=lab)
                wait_until(lambda: world.json("why", "t1", cwd=lab)["phase"] == "done", 180, 1)
            finally:
                container.kill()
        assert (inside.folder / "seen").read_text() == ""
