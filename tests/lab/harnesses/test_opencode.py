import json

import pytest

from lab.errors import OverseerError
from lab.harnesses import Launch, opencode
from lab.settings.sections import Profile


def command(world, env=None, resume=None, **profile):
    folder = world.folder
    profile = Profile(harness="opencode", **profile)
    return opencode.command(
        Launch(folder, folder, folder, profile, folder / "guide.md", "Go", resume, env or {}, False)
    )


def test_a_resumed_conversation_gets_its_prompt_through_the_inbox(world):
    fresh, resumed = command(world), command(world, resume="ses_1")
    assert (fresh.args, fresh.carries_prompt) == (["--prompt", "Go"], True)
    assert (resumed.args, resumed.carries_prompt) == (["--session", "ses_1"], False)


def test_the_users_own_variables_are_kept(world):
    content = {"OPENCODE_CONFIG_CONTENT": '{"plugin": ["mine"], "model": "a/b"}'}
    assert command(world, content).env.keys() == {"OPENCODE_CONFIG"}
    (merged,) = map(json.loads, command(world, content | {"OPENCODE_CONFIG": "mine.json"}).env.values())
    assert (merged["plugin"][0], len(merged["plugin"]), merged["model"]) == ("mine", 2, "a/b")
    with pytest.raises(OverseerError, match="not a plain JSON object"):
        command(world, {"OPENCODE_CONFIG": "mine.json", "OPENCODE_CONFIG_CONTENT": "{/* Mine */}"})


def test_a_model_without_its_provider_is_refused(world):
    with pytest.raises(OverseerError, match="provider/model"):
        command(world, model="sonnet")
