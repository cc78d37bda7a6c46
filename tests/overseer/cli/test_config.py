from lab.settings import load_settings
from overseer.setup.origins import explain
from tests.support.world import write


def explained(root):
    return {each.key: (each.value, each.source, each.line) for each in explain(load_settings(root))}


def test_each_setting_names_the_file_and_line_that_won(world):
    user = world.settings(
        world.home, "start: {}\neyes:\n  interval: 5\n  settle: 1\nprofiles:\n  p: {harness: pi, model: m}\n"
    )
    root = world.repo("api")
    own = world.settings(root, "eyes:\n  settle:\n  interval: 7\nprofiles:\n  p: {harness: clerk}\n")
    write(world.bin / "pi", "#!/bin/sh\n").chmod(0o755)
    found = explained(root)
    assert found["eyes.interval"] == (7, str(own), 3)
    assert found["eyes.settle"] == (1, str(user), 4)
    assert found["eyes.enabled"] == (True, "default", None)
    assert found["start.scope"] == found["profiles.p.model"] == (None, "default", None)
    assert found["profiles.overseer-default.harness"] == ("pi", "PATH", None)


def test_a_project_shows_the_labs_profile_and_no_secret(world):
    fast = {"harness": "clerk", "env": {"PLAIN": "hunter2"}}
    lab = world.lab("api", settings={"start": {"profile": "fast"}, "profiles": {"fast": fast}, "eyes": {"settle": 9}})
    server = {"kind": "gitea", "url": "https://git.example.test", "token_env": "hunter2"}
    world.settings(world.home, {"servers": {"work": server}})
    link = "https://me:hunter2@git.example.test/a/b/pulls/1"
    world.settings(world.folder / "api", {"observe": {"remote": {"pull_requests": [link]}}})
    report = world.json("config", "show", "api", cwd=lab)
    found = {each["key"]: (each["value"], each["source"]) for each in report["settings"]}
    source = str(lab / ".ace/overseer/config.yml")
    assert (found["start.profile"], found["profiles.fast.env.PLAIN"]) == (("fast", source), ("(hidden)", source))
    assert found["eyes.settle"] == (0.3, "default")
    assert "hunter2" not in str(report) + world.run("config", "show", "api", cwd=lab).stdout
