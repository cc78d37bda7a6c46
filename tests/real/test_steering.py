"""On each real agent: a message reaches a busy worker, and `logs` shows its conversation."""

import pytest

from tests.support.model import Say, Shell
from tests.support.real import AGENTS, OVER_ACP, agent_module, real_agent
from tests.support.trackers import write_task
from tests.support.world import wait_until, write

WORDS = "Use the heron's wording"
REPORT = "overseer report --result success --summary Done"


@pytest.mark.parametrize("harness", AGENTS)
def test_a_message_arrives_between_tool_calls_or_else_in_place_of_a_report(world, tools, harness):
    settings = {"profiles": {"overseer-default": agent_module(harness).PROFILE}, "start": {"first_turn_timeout": 120}}
    root = world.repo("api", settings | {"work": {"roles": ["worker"]}})
    write_task(root, "t1", "# Write it down")
    wait = f"touch {world.folder}/began; until test -e {world.folder}/sent; do sleep 0.1; done; echo plum''age"
    replies = iter([Shell(wait), Shell(f"echo x >work.txt && git add . && git commit -qm Work && {REPORT}")])
    with real_agent(harness, world, tools) as model:
        model.rule = lambda request: next(replies, Say("All is written."))
        world.run("work-on", "t1", cwd=root)
        wait_until((world.folder / "began").exists, 90)
        world.run("send", "t1", WORDS, cwd=root)
        wait_until(
            lambda: harness not in ("codex", "opencode") or not any(root.glob(".ace-local/overseer/runs/*/*/inbox/*"))
        )
        write(world.folder / "sent", "")
        wait_until(lambda: len(model.answered) >= 3, 90)
        is_midway = "heron" in str(model.answered[1].body)
        assert is_midway == (harness not in OVER_ACP)
        assert ("Reported." if is_midway else "heron") in model.answered[2].result
        wait_until(lambda: "All is written." in world.run("logs", "t1", cwd=root).stdout, every=0.5)
    shown = world.run("logs", "t1", cwd=root).stdout
    places = [shown.index(text) for text in ("> You are the worker", "echo plum", "plumage", "git commit -qm Work")]
    assert places == sorted(places) and WORDS in shown and shown.count("You are the worker") == 1
