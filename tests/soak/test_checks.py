"""The soak's checks on wakes can fail."""

import json

import pytest

from observe.eyes.wakes import wake_text
from observe.rows import make_row
from tests.soak import checks
from tests.soak.site import Site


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
