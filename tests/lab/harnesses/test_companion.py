import json
import os
import signal
import subprocess

import pytest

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
    argv = [*wrapper("tests.support.echo_courier", "a word"), "/bin/cat"]
    with subprocess.Popen(argv, env=world.env | {"OVERSEER_RUN": str(run)}, stdin=subprocess.PIPE) as process:
        wait_until(lambda: signals(run))
        yield process


def signals(run):
    return json_lines(run / "signals.jsonl")


def hook(run, text):
    done = subprocess.run(hook_command(run), shell=True, input=text, text=True, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_agent_keeps_the_process_and_its_companion_ends_with_it(world, run, agent):
    (ready,) = signals(run)
    assert (ready["agent"], ready["word"]) == (agent.pid, "a word")
    agent.kill()
    wait_until(lambda: not world.processes())
    assert signals(run) == [ready]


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
