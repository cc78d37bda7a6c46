import json
import sys

from tests.support.trackers import write_case, write_task
from tests.support.world import write


def test_piped_it_prints_the_same_json_anywhere_and_writes_nothing(world):
    root = world.repo("a é #;'api")
    world.git(root, "worktree", "add", "-q", "../tree")
    write_task(root, "é", "# Café"), write_case(world.folder / "tree", "q")
    write(root / ".git/index.lock", "")

    def files():
        return {path: path.stat().st_mtime_ns for top in (root, world.folder / "tree") for path in top.rglob("*")}

    before = files()
    printed = world.run("observe", cwd=root).stdout
    elsewhere = {"LC_ALL": "C", "TZ": "Asia/Tokyo", "GIT_DIR": "/nowhere"}
    assert world.run("observe", cwd=world.folder / "tree", env=elsewhere).stdout == printed
    assert files() == before
    document = json.loads(printed)
    assert (document["schema"], document["root"]) == ("overseer.observation/v1", str(root))
    assert [row["key"] for row in document["rows"]] == [
        "hitl:q",
        "queue",
        "task:é",
        f"worktree:{root}",
        f"worktree:{world.folder}/tree",
    ]
    assert document["rows"][0].keys() == {"key", "revision", "source", "summary", "facts"}


def test_the_other_formats_keep_text_as_text_and_exit_0_when_degraded(world):
    root = world.repo("api", settings="start: [")
    write_task(root, "a", title="[red]Hi[/] \x1b[2J")
    table = world.run("observe", "--format", "table", cwd=root).stdout
    assert "pending: [red]Hi[/] [2J" in table and "source-health:settings" in table
    document = json.loads(world.run("observe", "--format", "ace", cwd=root).stdout)
    assert "task:a" in [event["source_key"] for event in document["events"]]
    assert document["sources"]["settings"]["class"] == "config"


STUCK = """
import anyio, threading
from observe.sources import SOURCES
from observe.sources._local import LocalSource
from overseer.cli import cli

class InALookup(LocalSource):
    async def read(self):
        await anyio.to_thread.run_sync(self.look)

never = threading.Event().wait
SOURCES["stuck"] = lambda *_: [LocalSource("disk", never, list, 0.05), InALookup("name", never, list, 0.05)]
cli(["observe"])
"""


def test_it_exits_though_threads_are_stuck(world):
    sources = json.loads(world.call(sys.executable, "-c", STUCK))["sources"]
    assert (sources["disk"]["class"], sources["name"]["class"], sources["tasks"]["status"]) == (
        "timeout",
        "timeout",
        "ok",
    )
