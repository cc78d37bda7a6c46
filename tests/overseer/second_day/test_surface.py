"""What the Captain sees and types."""

import re

import pytest

from lab.formats.editing import set_nested
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, project, script
from tests.support.world import wait_until, write


def test_help_lists_a_days_commands_and_help_all_the_rest(world):
    daily, every = (
        re.findall(r"^  ([a-z][a-z-]+)  ", world.run(flag, cwd=world.folder).stdout, re.M)
        for flag in ("--help", "--help-all")
    )
    assert len(daily) <= 16 and {"start", "approve", "logs"} < set(daily) < set(every) and "work-on" in every
    assert "Other commands" not in world.run("--help-all", cwd=world.folder).stdout


def test_a_task_is_an_argument_or_an_option_and_approve_is_the_one_way_to_say_yes(world):
    root = project(world, approval="captain")
    world.call("git", "clone", "-q", "--bare", root, "origin.git")
    world.git(root, "remote", "add", "origin", world.folder / "origin.git")
    world.git(root, "fetch", "-q", "origin")
    name = world.json("task", "create", "Say hello", "--status", "draft", cwd=root)["id"]
    world.run("approve", name, cwd=root)
    world.run("run", name, cwd=root)
    auto.approval(root, name)
    assert world.json("gate", name, cwd=root, code=1) == world.json("gate", "--task", name, cwd=root, code=1)
    world.run("gate", name, "--task", name, cwd=root, code=2)
    assert [need["command"] for need in world.json("status", cwd=root)["needs"]] == [f"overseer approve {name}"]
    world.run("approve", name, cwd=root)
    await_end(root, name)
    assert world.git(root, "status", "--porcelain") == ""
    assert all(
        "main is 1 commit ahead of its remote" in world.run(each, cwd=root).stdout for each in ("status", "digest")
    )


def test_tasks_show_in_git_status_once_the_user_commits_one(world):
    root = world.repo("api")
    world.git(root, "add", "--force", world.json("task", "create", "One", cwd=root)["path"])
    world.git(root, "commit", "-qm", "Keep tasks")
    world.run("task", "create", "Two", cwd=root)
    assert len(world.git(root, "status", "--porcelain").splitlines()) == 1


def test_a_busy_project_is_at_work_and_its_removal_names_what_is_left(world):
    project(world, "t1")
    lab = world.lab("api")
    script(world, "worker-t1-1", "await never")
    world.run("run", "t1", cwd=lab)
    wait_until(lambda: heard(world, "worker-t1-1"))
    shown = world.run("status", cwd=lab).stdout
    assert "1 at work" in shown and not re.search("not started|Eyes|Wakes", shown)
    assert "t1 is still open, and its agent worker-t1-1" in world.run("projects", "remove", "api", cwd=lab).stdout


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "work:\n  max_active: 5\n"),
        ("# Mine.\nship: {}", "# Mine.\nship: {}\nwork:\n  max_active: 5\n"),
        ("work:  # a\n    max_active: 2  # b\n# c\n", "work:  # a\n    max_active: 5  # b\n# c\n"),
        ("work:\r\n  base: x # a\r\nship: {}\r\n", "work:\r\n  base: x # a\r\n  max_active: 5\r\nship: {}\r\n"),
        ("work: {base: x}  # a\n", "work: {base: x, max_active: 5}  # a\n"),
        ("work:\n  verify:\n  - [a]\n", "work:\n  verify:\n  - [a]\n  max_active: 5\n"),
        ("work:\nship: {}\n", "work: {max_active: 5}\nship: {}\n"),
    ],
)
def test_a_setting_is_changed_in_place(before, after):
    assert set_nested(before, "config.yml", ["work", "max_active"], 5) == after


def test_config_set_finds_the_file_and_writes_nothing_that_would_not_load(world):
    root, lab = world.repo("api"), world.lab("api")
    world.distrust()
    file = write(root / ".ace/overseer/config.yml", "# Mine.\n")
    world.run("config", "set", "work.verify", "[[make, test]]", "api", cwd=lab)
    assert file.read_text() == "# Mine.\nwork:\n  verify: [[make, test]]\n"
    for key, value in (("work.max_activ", "2"), ("work.max_active", "many"), ("wrk.base", "main")):
        world.run("config", "set", key, value, cwd=root, code=1)
    assert "no project takes" in world.run("config", "set", "work.verify", "[[a]]", cwd=lab, code=1).stderr
    assert world.json("config", "set", "notify.detail", "full", cwd=root)["path"].startswith(str(world.home))
    world.run("config", "set", "work.verify", "", cwd=root)
    assert "verify" not in file.read_text() and file.read_text().startswith("# Mine.")
