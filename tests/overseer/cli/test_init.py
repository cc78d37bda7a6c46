import pytest

from lab.agents.profiles import overseer_agent
from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, TOPOLOGY_FILE
from lab.settings import load_settings
from lab.topology import load_topology
from overseer.setup.initializing import find_place
from tests.support.agents import await_screen, in_terminal
from tests.support.world import write


@pytest.fixture
def code(world):
    """A folder of repositories, with a program named `pi` on PATH."""
    write(world.bin / "pi", "#!/bin/sh\n").chmod(0o755)
    world.repo("code/api")
    return world.folder / "code"


def profile(root):
    return overseer_agent(load_settings(root)).profile.model_dump(exclude_defaults=True)


def test_it_lists_the_repositories_below_and_asks_nothing_without_a_terminal(world, code):
    for name in ("old/api", "no: #1", "api/vendor/lib", ".cache/x", "node_modules/y", "a/b/c/too-deep"):
        world.repo(f"code/{name}")
    world.git(code / "api", "worktree", "add", "-q", "../api-fix")
    planned = world.json("init", "--dry-run", cwd=code)
    assert not (code / ".ace").exists() and not (code / ".ace-local").exists()
    assert world.json("init", cwd=code)["status"] == "ready"
    assert [file["text"] for file in planned["files"]] == [
        (code / name).read_text() for name in (TOPOLOGY_FILE, SETTINGS_FILE)
    ]
    listed = [(project.id, project.root, project.problem) for project in load_topology(code)]
    assert listed == [
        ("api", code / "api", None),
        ("no: #1", code / "no: #1", None),
        ("old-api", code / "old/api", None),
    ]
    assert profile(code) == {"harness": "pi"}


def test_it_overwrites_nothing_and_says_what_it_left_undone(world, code):
    flags = ("--harness", "Clerk", "--model", "a/b: c", "--permissions", "EDIT", "--trust-worktrees")
    world.run("init", "api", *flags, cwd=code)
    assert profile(code) == {"harness": "clerk", "model": "a/b: c", "permissions": "edit", "trust_worktrees": True}
    before = [(code / name).read_bytes() for name in (TOPOLOGY_FILE, SETTINGS_FILE)]
    assert world.json("init", "api", *flags, cwd=code)["status"] == "ready"
    report = world.json("init", world.repo("web"), "--permissions", "full", cwd=code, code=1)
    assert f"Not listed: {world.folder}/web" in report["message"] and "Not applied: permissions" in report["message"]
    assert [(code / name).read_bytes() for name in (TOPOLOGY_FILE, SETTINGS_FILE)] == before


def test_inside_a_repository_it_sets_up_that_project_with_the_users_own_profile(world, code):
    mine = {"harness": "clerk", "model": "m"}
    world.settings(world.home, {"start": {"profile": "mine"}, "profiles": {"mine": mine}})
    root = code / "api"
    (root / "src").mkdir()
    assert world.json("init", "--permissions", "ask", cwd=root / "src")["scope"] == "project"
    assert load_settings(root).config.start.scope == "project" and not (root / TOPOLOGY_FILE).exists()
    assert profile(root) == mine | {"permissions": "ask"}


def test_on_a_terminal_it_asks_nothing_about_permissions_or_trust(world, code):
    await_screen(in_terminal(world, "init", cwd=code), "exit 0")
    assert profile(code) == {"harness": "pi"}


def test_it_offers_the_settings_for_a_night_alone_and_sets_them_when_asked(world, code):
    assert "overnight" in world.run("init", cwd=code / "api").stdout
    assert not load_settings(code / "api").config.eyes.keep_awake
    assert "Not applied: restart_overseers" in world.run("init", "--unattended", cwd=code / "api", code=1).stdout
    world.run("init", "--unattended", cwd=code)
    eyes = load_settings(code).config.eyes
    assert (eyes.restart_overseers, eyes.keep_awake) == (True, True)


def test_without_a_harness_it_writes_nothing(world, code):
    (world.bin / "pi").unlink()
    assert "--harness clerk" in world.run("init", cwd=code, env={"PATH": str(world.bin)}, code=1).stderr
    assert not (code / ".ace").exists()


@pytest.mark.parametrize("path, words", [("nowhere", "there is no folder"), ("home", "there is no git repository")])
def test_a_path_without_a_repository_is_refused(world, code, path, words):
    with pytest.raises(OverseerError, match=words):
        find_place(code, [code / "api", world.folder / path], print)


@pytest.mark.parametrize("harness", ["gemini", "claude"])
def test_it_says_that_gemini_serves_no_personal_login(world, harness):
    said = world.run("init", "--harness", harness, cwd=world.repo("api")).stdout
    assert ("A personal Google login" in said) == (harness == "gemini")
