"""With no sandbox and `permissions: edit`, a real coworker runs `verify` and its brief's git, and nothing wider."""

import shlex

import pytest

from lab.runs import latest, messages
from tests.support.agents import await_agent, state
from tests.support.model import Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import wait_until, write

SEAT = "worker-t1-1"


@pytest.mark.parametrize("harness", AGENTS)
def test_a_coworker_runs_the_verify_commands_and_no_others(world, tools, harness):
    world.confine(mode="off")
    # It writes outside the worktree, as a build's cache does, so Codex must leave its sandbox for it.
    log = world.home / "checks.log"
    write(world.bin / "check", f'#!/bin/sh\necho "$*" >> {log}\n').chmod(0o755)
    verify = [["check", "unit"], ["check", "-k", "not (slow)", "tests/*.py"], ["sh", "-c", "check a && check b"]]
    profile = agent_module(harness).PROFILE | {"permissions": "edit", "trust_worktrees": True}
    settings = {"profiles": {"overseer-default": profile}, "start": {"first_turn_timeout": 120}}
    root = world.repo("api", settings | {"work": {"verify": verify}})
    write_task(root, "t1", "# Write it down")
    with real_agent(harness, world, tools) as model:
        world.json("work-on", "--task", "t1", cwd=root)

        def attempt(command):
            await_agent(root, "idle", SEAT)
            before = len(model.answered)
            model.on(text := f"Command {before}.", Shell(command, escalate=True))
            messages.send(latest(root, SEAT).folder, text, "wake")
            return before

        moved = commit(world, root, "more.txt", "More.\n")
        for command in (*map(shlex.join, verify), "git merge --no-edit main", "git restore README.md"):
            before = attempt(command)
            wait_until(lambda: any(each.result is not None for each in model.answered[before:]), 90)  # noqa: B023
        ran = ["unit", "-k not (slow) tests/*.py", "a", "b"]
        assert log.read_text().splitlines() == ran
        assert world.git(root, "rev-parse", "overseer/t1") == moved
        for wider in ("check unit --more", "check -k 'not (slow)' 'tests/any' 'other.py'", "check unit; check more"):
            attempt(wider)
            wait_until(lambda: state(root, SEAT).agent == "blocked", 90)
            wait_until(lambda: "check" in world.screen(latest(root, SEAT).pane))
            world.tmux("send-keys", "-t", latest(root, SEAT).pane, "Escape")
        assert log.read_text().splitlines() == ran
