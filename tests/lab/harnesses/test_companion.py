import json
import os
import signal
import subprocess

import psutil
import pytest

from lab.harnesses import supervisor
from lab.harnesses.companion import hook_command, wrapper
from lab.runs.messages import json_lines
from tests.support.world import wait_until


@pytest.fixture
def run(world):
    folder = world.folder / ("a run's folder, too long for a socket " * 4)
    folder.mkdir()
    return folder


@pytest.fixture
def agent(world, run):
    argv = [*wrapper("tests.support.echo_courier", "a word", first_only=1), "/bin/cat", "-u", "-"]
    with subprocess.Popen(argv, env=world.env | {"OVERSEER_RUN": str(run)}, stdin=subprocess.PIPE) as process:
        wait_until(lambda: signals(run))
        yield process


def signals(run):
    return json_lines(run / "signals.jsonl")


def hook(run, text):
    done = subprocess.run(hook_command(run), shell=True, input=text, text=True, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_the_agent_and_its_companion_end_with_the_recorded_process(world, run, agent, ending):
    (ready,) = signals(run)
    assert (psutil.Process(ready["agent"]).ppid(), ready["word"]) == (agent.pid, "a word")
    agent.send_signal(ending)
    wait_until(lambda: not world.processes())
    assert signals(run) == [ready]


def test_a_restart_keeps_the_recorded_process_and_replaces_the_last_arguments(run, agent):
    (first,) = signals(run)
    supervisor.restart(str(run), first["agent"], ["-n", "-"])
    (second,) = wait_until(lambda: signals(run)[1:])
    assert (second["word"], psutil.Process(second["companion"]).ppid()) == (None, second["agent"])
    wait_until(lambda: psutil.Process(second["agent"]).cmdline() == ["/bin/cat", "-u", "-n", "-"])
    hook(run, '{"event": "working"}')
    assert (agent.poll(), signals(run)[-1]["event"]) == (None, "working")

    os.kill(second["agent"], signal.SIGTERM)
    assert agent.wait(30) == 128 + signal.SIGTERM


def test_a_suspended_agent_shows_as_suspended_to_a_shell(run, agent):
    family = [agent.pid, signals(run)[0]["agent"]]
    os.kill(family[1], signal.SIGSTOP)
    wait_until(lambda: psutil.Process(agent.pid).status() == psutil.STATUS_STOPPED)
    for pid in reversed(family):
        os.kill(pid, signal.SIGCONT)
    agent.stdin.close()
    assert agent.wait(30) == 0


def test_a_hook_is_dealt_with_before_it_returns_and_its_input_reaches_no_file(run, agent):
    hook(run, '{"event": "cut sho')
    hook(run, json.dumps({"prompt": "hunter2"}))
    hook(run, json.dumps({"event": "working", "prompt": "hunter2" * 200_000}))
    assert [line["event"] for line in signals(run)] == ["ready", "unknown", "working"]
    assert not any("hunter2" in path.read_text() for path in run.iterdir() if path.is_file())


def test_a_killed_companion_shows_and_the_hooks_still_succeed(run, agent):
    os.kill(signals(run)[0]["companion"], signal.SIGKILL)
    wait_until(lambda: signals(run)[-1]["event"] == "unknown")
    hook(run, '{"event": "working"}')
    assert "cannot be reached" in signals(run)[-1]["detail"]
