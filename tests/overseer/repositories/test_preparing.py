import os
import socket
from pathlib import Path

import pytest

from lab import jobs
from lab.errors import OverseerError
from lab.system import ports
from lab.work import load_work
from lab.work.checkout import uncommitted
from tests.support.agents import kill_agent, launches, scripted
from tests.support.prepared import kept_for, prepare, sh
from tests.support.work import commit, project
from tests.support.world import write


@pytest.fixture
def root(world):
    return world.repo("api")


def test_copied_links_stay_links_and_reach_the_worktrees_own_files(world, root):
    commit(world, root, "packages/ui/index.js")
    write(root / "node_modules/tool/cli.js", "cli").chmod(0o755)
    write(world.folder / "store/lib/index.js", "shared")
    (root / "node_modules/.bin").mkdir()
    links = {
        ".bin/tool": "../tool/cli.js",
        "alias": "tool",
        "ui": "../packages/ui",
        "absolute": str(root / "packages/ui"),
        "outside": "../../store/lib",
        "dangling": "nowhere",
        "loop": ".",
    }
    for name, target in links.items():
        (root / "node_modules" / name).symlink_to(target)
    tree = prepare(world, root, copy=["node_modules"])
    assert all((tree / "node_modules" / name).is_symlink() for name in links)
    assert {name: (tree / "node_modules" / name).resolve() for name in links} == {
        ".bin/tool": tree / "node_modules/tool/cli.js",
        "alias": tree / "node_modules/tool",
        "ui": tree / "packages/ui",
        "absolute": tree / "packages/ui",
        "outside": world.folder / "store/lib",
        "dangling": tree / "node_modules/nowhere",
        "loop": tree / "node_modules",
    }
    assert os.access(tree / "node_modules/.bin/tool", os.X_OK)
    assert uncommitted(load_work(root, "t1"), ()) == []
    world.settings(root, {"work": {"disposable": []}})
    assert kept_for(root) == {}
    assert (world.folder / "store/lib/index.js").read_text() == "shared"


def test_a_link_that_is_named_is_followed_if_the_worktree_would_lack_its_target(world, root):
    write(world.folder / "secrets/key", "outside"), write(root / "local.ini", "inside")
    for name, target in {
        "key": "../secrets/key",
        "all": "../secrets",
        "a.ini": "local.ini",
        "doc": "README.md",
    }.items():
        (root / name).symlink_to(target)
    tree = prepare(world, root, copy=["key", "all", "a.ini", "doc"])
    assert [(tree / name).read_text() for name in ("key", "all/key", "a.ini")] == ["outside", "outside", "inside"]
    assert [path.name for path in tree.iterdir() if path.is_symlink()] == ["doc"]


def test_changed_copies_reach_a_worktree_but_undo_nothing_that_was_done_there(world, root):
    commit(world, root, "config/tracked")
    for name in ("config/stale", "config/edited", "node_modules/a"):
        write(root / name, "old")
    tree = prepare(world, root, copy=["config", "node_modules", "late"])
    write(tree / "config/edited", "the worker's")
    (tree / "config/tracked").unlink(), (tree / "node_modules/a").unlink()
    for name in ("config/stale", "config/edited", "config/added", "late", ".env"):
        write(root / name, "newer")

    prepare(world, root, copy=["config", "node_modules", "late", ".env"])
    assert {(tree / name).read_text() for name in ("config/stale", "config/added", "late", ".env")} == {"newer"}
    assert (tree / "config/edited").read_text() == "the worker's"
    assert not (tree / "node_modules/a").exists()
    assert sorted(uncommitted(load_work(root, "t1"), ())) == ["config/edited", "config/tracked"]


def test_setup_runs_again_only_when_it_has_changed(world, root):
    first, second = sh("echo first >> ../log"), sh("echo second >> ../log")
    tree = prepare(world, root)
    for setup in ([first], [first], [first, second], [first, second], []):
        prepare(world, root, setup=setup)
    assert (tree.parent / "log").read_text().split() == ["first", "first", "second"]
    with pytest.raises(OverseerError, match=r"setup failed|could not be made"):
        prepare(world, root, setup=[["false"]])
    assert not load_work(root, "t1").prepared


def test_retry_applies_new_settings_and_everything_in_a_worktree_gets_its_port(world):
    root = project(world, "t1", "t2")
    trees = [Path(world.json("work-on", "--task", task, cwd=root)["worktree"]) for task in ("t1", "t2")]
    kill_agent(root, "worker-t1-1")
    write(root / ".env", "A=1")
    world.settings(root, scripted(work={"copy": [".env"], "setup": [sh("cp .env seen; echo $OVERSEER_PORT > port")]}))
    assert world.json("retry", "--task", "t1", cwd=root)["assignment"] == "worker-t1-2"
    assert (trees[0] / "seen").read_text() == "A=1"

    (own,), (other,) = ({each["env"]["OVERSEER_PORT"] for each in launches(world, task)} for task in ("t1", "t2"))
    verify = jobs.wait(jobs.start(root, "t1", "verify", [["printenv", "OVERSEER_PORT"]], trees[0], 60))
    assert (trees[0] / "port").read_text().strip() == verify.last_lines().split()[-1] == own
    assert abs(int(own) - int(other)) >= 10


def test_blocks_of_ports_are_shared_by_no_two_worktrees_and_are_given_back(world, monkeypatch):
    monkeypatch.setattr(ports.zlib, "crc32", lambda name: 0)
    folders = [write(world.folder / name / "file", "").parent for name in ("a", "b", "c")]
    with socket.create_server(("127.0.0.1", 0)) as server:
        busy = server.getsockname()[1]
        monkeypatch.setattr(ports, "_BLOCKS", [busy - 3, *range(10000, 10200, 10)])
        first = [ports.first_port(folder) for folder in folders]
    assert len(set(first)) == 3 and busy - 3 not in first
    assert [ports.first_port(folder) for folder in folders] == first
    folders[0].rename(world.folder / "d")
    monkeypatch.setattr(ports, "_BLOCKS", first)
    assert ports.first_port(world.folder / "d") == first[0]
