import json

import pytest

from lab.errors import OverseerError
from lab.harnesses import Launch, claude
from lab.settings.sections import Profile
from tests.support.world import write


def command(world, prompt="Begin\n\nmsg-1", coworker=False, **profile):
    folder, profile = world.folder, Profile(harness="claude", **profile)
    return claude.command(Launch(folder, folder, folder, profile, folder / "guide", prompt, None, world.env, coworker))


def test_unasked_it_allows_only_overseer_and_trusts_nothing(world):
    for unasked in (command(world, coworker=True), command(world, trust_worktrees=True)):
        assert "--permission-mode" not in unasked.args and "CLAUDE_CODE_SANDBOXED" not in unasked.env
    settings = json.loads((world.folder / "claude-settings.json").read_text())
    assert settings["permissions"] == {"allow": ["Bash(overseer *)"]}


@pytest.mark.parametrize("level", [None, "ask", "edit", "full"])
def test_a_coworker_has_no_tool_that_waits_for_a_person(world, level):
    command(world, coworker=True, permissions=level)
    settings = json.loads((world.folder / "claude-settings.json").read_text())
    assert settings["permissions"]["deny"] == ["AskUserQuestion", "EnterPlanMode"]
    assert settings["sandbox"] == {"excludedCommands": ["overseer *"]}


def test_a_prompt_follows_the_users_args_unless_it_is_too_long_for_one(world):
    assert command(world, args=["--add-dir", "x"]).args[-4:] == ["--add-dir", "x", "--", "Begin\n\nmsg-1"]
    long = command(world, "é" * 70_000)
    assert not long.carries_prompt and "--" not in long.args


@pytest.mark.parametrize("word", ["--settings", "--settings=mine.json", "--bare", "--safe-mode"])
def test_args_that_would_silence_the_hooks_are_refused(world, word):
    with pytest.raises(OverseerError, match="would turn off the hooks"):
        command(world, args=[word])


def test_trust_reaches_subfolders_and_worktrees_but_no_other_repository(world):
    api, web, tree = world.repo("api"), world.repo("web"), world.home / "tree"
    world.git(api, "worktree", "add", "-q", tree)
    assert claude.will_ask_trust(api, world.env) is True

    projects = {str(path): {"hasTrustDialogAccepted": path != web} for path in (world.folder, api, web)}
    config = write(world.home / ".claude.json", json.dumps({"projects": projects}))
    asks = [claude.will_ask_trust(path, world.env) for path in (api, api / "src", tree, world.folder / "plain", web)]
    assert asks == [False, False, False, False, True]
    assert claude.will_ask_trust(api, world.env | {"CLAUDE_CONFIG_DIR": str(web)}) is True
    config.write_text("{")
    assert claude.will_ask_trust(api, world.env) is None
