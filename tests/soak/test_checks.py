"""The soak's checks on wakes can fail."""

import json
from types import SimpleNamespace

import pytest

from observe.rows import make_row
from overseer.daemon.wakes import wake_text
from tests.soak import checks
from tests.soak.site import Site
from tests.support.work import commit


@pytest.mark.parametrize(
    ("written", "heard_by_run", "lost", "twice"),
    [
        ("121", ["121"], False, False),
        ("121", ["1", "1"], False, False),
        ("121", ["12"], True, False),
        ("1", [""], True, False),
        ("121", ["11"], False, True),
        ("12", ["1212"], False, True),
    ],
)
def test_a_lost_or_doubled_wake_is_a_breach(world, written, heard_by_run, lost, twice):
    site = Site(world, world.folder, 1)
    site.titles["p1", "task:e0"] = [f"Edit {digit}" for digit in written]
    with (world.folder / "agents.jsonl").open("w") as log:
        for pid, heard in enumerate(heard_by_run):
            for number, digit in enumerate(heard):
                text = wake_text(f"msg-{number}", [make_row("task:e0", "tasks", f"Edit {digit}", {"is": digit})], 0)
                for event in ("heard", "answered"):
                    print(json.dumps({"event": event, "root": "p1", "pid": pid, "text": text}), file=log)
    assert (any(checks.no_change_lost(site)), any(checks.none_delivered_twice(site))) == (lost, twice)


def test_a_move_of_the_base_is_seen_also_after_half_a_line_in_the_reflog(world):
    root = world.repo("p1")
    first = world.git(root, "rev-parse", "main")
    with (root / ".git/logs/refs/heads/main").open("a") as log:
        log.write(f"{first} {'f' * 22}")
    later = [commit(world, root, name) for name in ("a", "b")]
    assert Site.positions(SimpleNamespace(world=world), "p1") == [first, *later]
