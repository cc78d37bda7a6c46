import json
import re
from pathlib import Path

import pytest

from observe.ace import ace_document
from observe.observation import Observation
from observe.reading import Reading
from observe.rows import make_row


def row(key, status="pending"):
    return make_row(key, "a", "😀" * 200, {"status": status}, open=status == "pending")


def accepted(rows):
    """The events by our key, once they have passed the checks of ACE's reader."""
    document = ace_document(Observation(Path("/a"), {"a": Reading(rows)}))
    events = document["events"] + document["settled"]
    assert document["schema"] == "ace.hitl.observation/v1"
    assert len({event["key"] for event in events}) == len(events) <= 500
    assert len(json.dumps(document, indent=2)) <= 2**20
    for event in events:
        assert re.fullmatch(r"[0-9a-f]{64} [0-9a-f]{64} [A-Za-z0-9_-]{1,64}", "{key} {revision} {id}".format(**event))
    return {event["source_key"]: event for event in document["events"]}


def test_only_closed_cases_are_settled():
    rows = [row("hitl:a", "applied"), row("hitl:b", "answered"), row("task:é.1", "done"), row("worktree:/\udcff")]
    assert accepted(rows).keys() == {"hitl:b", "task:é.1", "worktree:/\udcff"}


@pytest.mark.parametrize(("number", "cut"), [(500, False), (501, True)])
def test_the_row_limit(number, cut):
    events = accepted([make_row(f"task:{n}", "a", "", {}) for n in range(number)])
    assert (len(events), "overflow:rows" in events) == (500, cut)


def test_what_is_left_out_still_revises_one_row():
    urgent = [row("hitl:z"), row("source-health:z"), row("pr:z/z#1"), row("invalid:z")]
    rows = urgent + [row(f"task:{n:04}{'x' * 500}") for n in range(900)]
    before, after = accepted([*rows, row("task:z", "done")]), accepted([*rows, row("task:z", "skipped")])
    assert {row.key for row in urgent} < before.keys()
    assert [key for key in before if before[key] != after[key]] == ["overflow:rows"]
