"""`observe --pending` and `ack`, with no eyes running."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio

from observe.ledger.database import ledger_file
from observe.ledger.pending import pending_rows
from overseer.eyes import acks
from tests.support.trackers import rows, write_task
from tests.support.world import wait_until


def test_an_ack_is_for_exactly_one_observed_revision(world):
    root = world.repo("api")
    path = write_task(root, "t1", status="in-progress")
    write_task(root, "t2", status="done")

    def pending():
        return world.json("observe", "--pending", cwd=root)["rows"]

    (old,) = pending()
    write_task(root, "t1", status="blocked")
    assert "stays pending" in world.run("ack", "task:t1", old["revision"], cwd=root).stdout
    new = rows(root)["task:t1"].revision
    assert "never observed" in world.run("ack", "task:t1", new, "task:t2", "0" * 16, cwd=root, code=1).stderr
    assert [row["revision"] for row in pending()] == [new]
    world.run("ack", "task:t1", new, cwd=root)
    assert pending() == []
    path.unlink()
    (gone,) = pending()
    assert (gone["key"], gone["facts"]) == ("task:t1", {"gone": True})
    for _ in range(2):
        world.run("ack", "task:t1", gone["revision"], cwd=root)
    assert (pending_rows(root), world.git(root, "status", "--porcelain")) == ([], "?? .ace-tasks/")
    world.run("ack", "task:t1", cwd=root, code=2)


def test_waiting_ends_with_a_change_or_the_timeout(world):
    root = world.repo("api")
    with world.spawn("observe", "--pending", "--wait", cwd=root) as waiting:
        wait_until(ledger_file(root).exists)
        assert world.json("observe", "--pending", "--wait", "--timeout", "0.1", cwd=root)["rows"] == []
        staged = write_task(world.folder, "t1").parents[1]
        staged.rename(root / ".ace-tasks")
        assert [row["key"] for row in json.loads(waiting.communicate()[0])["rows"]] == ["queue", "task:t1"]


def test_many_writers_on_a_new_ledger_lose_no_ack(world):
    root = world.repo("api")
    for number in range(12):
        write_task(root, f"t{number}")
    pairs = [(key, row.revision) for key, row in rows(root, "task:").items()]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda pair: anyio.run(acks.acknowledge, root, "overseer", [pair]), pairs[1:]))
    assert [row.key for row in pending_rows(root)] == [pairs[0][0]]
