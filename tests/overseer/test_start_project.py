import json
import os
import shutil
import sys
from pathlib import Path

import psutil

from lab.roots import state_dir
from tests.support.agents import heard, launches, scripted, set_mode
from tests.support.world import OVERSEER, wait_until, write

ALONE = ("start", "--scope", "project")


def test_racing_starts_make_one_overseer_from_any_folder_and_server(world):
    root = world.repo("api", scripted(start={"scope": "project"}))
    (root / "src").mkdir()
    (world.folder / "link").symlink_to(root)
    world.git(root, "worktree", "add", "-q", "../linked")
    (other := world.folder / "other-server").mkdir()
    places = [root, root / "src", world.folder / "link", world.folder / "linked", root, root]
    starts = [
        world.spawn("start", "--format", "json", cwd=cwd, env={"TMUX_TMPDIR": str(other)} if index % 2 else {})
        for index, cwd in enumerate(places)
    ]
    reports = [json.loads(start.communicate()[0]) for start in starts]
    assert sorted(report["status"] for report in reports) == ["reused"] * 5 + ["started"]
    assert {(report["root"], report["first_turn"]) for report in reports} == {(str(root), "confirmed")}
    assert len(world.panes() + world.panes(folder=other)) == 1
    assert (len(launches(world)), len(heard(world))) == (1, 1)


def test_inside_tmux_the_project_opens_in_the_callers_session(world):
    root = world.repo("api", scripted())
    world.tmux(
        "new-session", "-d", "-s", "mine", "-n", "shell", "-c", root, f"{OVERSEER} start --scope project; sleep 600"
    )
    wait_until(lambda: heard(world))
    assert world.panes() == ["mine shell", "mine overseer-api"]


def test_a_folder_that_is_no_repository_is_refused(world):
    assert "not a git repository" in world.json(*ALONE, cwd=world.home, code=1)["message"]


def test_a_missing_program_makes_no_session(world):
    root = world.repo("api", scripted() | {"harnesses": {"scripted": {"command": ["no-such-agent"]}}})
    assert "'no-such-agent'" in world.json(*ALONE, cwd=root, code=1)["message"]
    assert world.panes() == []


def test_long_instructions_and_placeholders_arrive_as_they_are(world):
    guide = 'Don\'t "quote" $HOME; é #{pid} {prompt}\n' * 2000
    args = ("{instructions}", "--model={model}", "{thinking}", "{other}")
    profile = {"model": "{thinking}", "thinking": "high", "args": ["a b;"]}
    root = world.repo("api", scripted(*args, profile=profile, start={"instructions": "guide.md"}))
    write(root / "guide.md", guide)
    world.run(*ALONE, cwd=root)
    path, *rest = launches(world)[0]["argv"]
    assert Path(path).read_text() == guide
    assert rest == ["--model={thinking}", "high", "{other}", "a b;"]


def test_a_message_taken_with_no_receipt_fails_and_is_sent_again(world):
    root = world.repo("api", scripted(start={"first_turn_timeout": 1}))
    set_mode(world, "api", "swallow")
    world.run(*ALONE, cwd=root, code=1)
    row = wait_until(lambda: (report := world.json(*ALONE, cwd=root, code=1))["first_turn"] == "failed" and report)
    assert "no receipt" in row["message"]
    set_mode(world, "api", "")
    world.settings(root, scripted())
    assert world.json(*ALONE, cwd=root)["status"] == "reused"


def test_an_agent_gets_the_callers_environment_and_no_secret_is_left_about(world):
    world.tmux("new-session", "-d", "sleep", "600", env={"OF_THE_SERVER": "1"})
    root = world.repo("api", scripted(profile={"env": {"OWN": "010"}, "env_file": "~/keys.env"}))
    write(world.home / "keys.env", "\ufeffexport FILE_KEY='from a file'\r\n\r\nOWN=lost\r\n")
    venv = str(Path(sys.executable).parent)
    injected = dict.fromkeys(("VIRTUAL_ENV", "PYTHONPATH", "BUNDLE_X", "RUBYOPT", "GIT_DIR", "CLAUDECODE"), "/x")
    kept = {"MODEL_KEY": "sk-very-secret", "LARGE": "x" * 100_000, "CLAUDE_CODE_USE_BEDROCK": "1"}
    world.run(*ALONE, cwd=root, env=injected | kept | {"PATH": f"{venv}:{world.env['PATH']}"})

    env = launches(world)[0]["env"]
    assert (kept | {"OWN": "010", "FILE_KEY": "from a file"}).items() <= env.items()
    assert not env.keys() & {*injected, "OF_THE_SERVER"}
    shim, *rest = env["PATH"].split(":")
    assert (os.listdir(shim), ":".join(rest)) == (["overseer"], world.env["PATH"])
    assert world.call("overseer", "--version", env=env).startswith("overseer ")
    stored = b"".join(path.read_bytes() for path in state_dir(root).rglob("*") if path.is_file())
    commands = world.panes("#{pane_start_command}") + psutil.Process(launches(world)[0]["pid"]).cmdline()
    assert not [text for text in (stored.decode(), *commands) if "very-secret" in text or "from a file" in text]


def test_a_parent_agents_profile_does_not_reach_the_agents_it_starts(world):
    parent = world.repo("parent", scripted(profile={"env": {"ONLY_PARENT": "1", "SHARED": "parent's"}}))
    child = world.repo("child", scripted())
    world.run(*ALONE, cwd=parent, env={"SHARED": "person's"})
    world.call("overseer", *ALONE, cwd=child, env=launches(world, "parent")[0]["env"])
    env = launches(world, "child")[0]["env"]
    assert ("ONLY_PARENT" in env, env["SHARED"]) == (False, "person's")
    assert env["OVERSEER_RUN"].startswith(str(child))
    assert env["PATH"] == launches(world, "parent")[0]["env"]["PATH"]


def test_a_copy_of_a_project_neither_claims_nor_stops_the_originals_overseer(world):
    root, copy = world.repo("api", scripted(eyes={"enabled": True})), world.folder / "copy"
    world.run(*ALONE, cwd=root)
    world.call("cp", "-R", root, copy)
    for command in (ALONE, ("stop", "--yes")):
        assert f"a copy of {state_dir(root)}" in world.run(*command, "--format", "json", cwd=copy, code=1).stdout
    assert "a copy of" in world.json(*ALONE, cwd=copy, code=1)["eyes"]["message"]
    shutil.rmtree(state_dir(copy))
    assert [world.json(*ALONE, cwd=each)["status"] for each in (root, copy)] == ["reused", "started"]


def test_an_overseer_whose_project_has_moved_is_not_ready(world):
    root = world.repo("api", scripted())
    world.run(*ALONE, cwd=root)
    moved = root.rename(world.folder / "moved")
    assert "since that folder moved" in world.json(*ALONE, cwd=moved, code=1)["message"]
    world.run("stop", "--yes", cwd=moved)
    assert (world.json(*ALONE, cwd=moved)["status"], world.panes()) == ("started", ["moved overseer-moved"])


def test_the_exit_status_is_told_even_if_tmux_missed_the_exit(world):
    root = world.repo("api", scripted() | {"harnesses": {"scripted": {"command": ["sh", "-c", "exit 3"]}}})
    real, reaped = (world.bin / "tmux").resolve(), world.folder / "reaped"
    (world.bin / "tmux").unlink()
    script = f"""#!/bin/sh
    case "$*" in
    *run-shell*) touch {reaped};;
    *list-panes*) test -e {reaped} || {{ {real} "$@" | sed 's/␞1␞3␞␞/␞1␞␞␞/'; exit; }};;
    esac
    exec {real} "$@"
    """
    write(world.bin / "tmux", script).chmod(0o755)
    assert "exited with status 3" in world.json(*ALONE, cwd=root, code=1)["message"]


def test_a_deleted_current_folder_is_named(world):
    (gone := world.folder / "gone").mkdir()
    said = world.call("sh", "-c", f"rmdir {gone}; {OVERSEER} start 2>&1", cwd=gone, check=False)
    assert said == "error: the current folder has been deleted. Change to one that exists."
