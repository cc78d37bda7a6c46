import json

from hypothesis import given, settings
from hypothesis import strategies as st

from observe.brief import MAX_BYTES, brief
from observe.rows import make_row
from tests.support.trackers import write_case, write_task


def task(name, status="pending", title="A task", **facts):
    return make_row(f"task:{name}", "tasks", f"{status}: {title}", {"status": status} | facts, open=status != "done")


def test_open_work_comes_first_and_the_rest_is_counted(world):
    root = world.repo("api")
    for number in range(170):
        write_task(root, f"old{number}", status="done")
    write_task(root, "a-low", priority="low"), write_task(root, "b-urgent", priority="critical")
    write_task(root, "c-begun", status="in-progress"), write_case(root, "q")
    write_case(root, "r", answer="B", status="answered"), write_case(root, "s", answer="B", status="applied")

    document = json.loads(world.run("observe", "--brief", cwd=root).stdout)
    keys = ["hitl:q", "hitl:r", "queue", "task:c-begun", "task:b-urgent", "task:a-low"]
    assert [row["key"] for row in document["rows"]] == keys
    assert document["rows"][2]["ready"] == ["b-urgent", "a-low"]
    assert (document["more_open"], document["other"]) == ({}, {"hitl": 1, "task": 170, "worktree": 1})
    assert "Other: 1 hitl, 170 task" in world.run("observe", "--brief", "--format", "table", cwd=root).stdout
    pending = world.json("observe", "--brief", "--pending", cwd=root)["rows"]
    assert pending and all("revision" in row for row in pending)
    world.run("observe", "--brief", "--format", "ace", cwd=root, code=2)


def test_a_flood_of_one_kind_hides_no_other():
    broken = [make_row(f"invalid:file{number}", "tasks", "no status", {}, open=True) for number in range(500)]
    short = brief([*broken, task("a")])
    assert short.rows[-1]["key"] == "task:a"
    assert short.more_open == {"invalid": 500 - len(short.rows) + 1}


@settings(max_examples=30, deadline=None)
@given(st.text(st.characters(), min_size=1, max_size=8), st.integers(1, 400), st.integers(0, 200), st.booleans())
def test_it_fits_in_either_format_and_loses_no_row_from_its_counts(letters, repeats, number, pending):
    text = letters * repeats
    rows = [task(f"{index}{text}", title=text, next=text) for index in range(number)] + [task("z", "done")]
    short = brief(rows, pending)
    assert len(short.as_json().encode()) < MAX_BYTES and len(short.as_text().encode()) < MAX_BYTES
    assert len(short.rows) + sum(short.more_open.values()) + sum(short.other.values()) == len(rows)
