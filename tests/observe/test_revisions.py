"""A revision changes with all that a row means, and with nothing else."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.repository.worktrees import Worktree
from observe.faults import health_row
from observe.reading import Fault
from observe.sources.worktrees import worktree_row
from tests.support.trackers import page, rows, write_task
from tests.support.world import write

words = st.text("abé:#'\"", min_size=1, max_size=5)
TASK = {
    "status": st.sampled_from(["draft", "pending", "in-progress", "blocked", "done"]),
    "title": words,
    "priority": st.sampled_from([None, "low", "high"]),
    "parent": st.none() | words,
    "dependencies": st.lists(st.sampled_from(["done", "open", "010"]), unique=True).map(sorted),
    "body": words,
}
CASE = {
    "kind": st.sampled_from(["clarification", "decision", "approval"]),
    "status": st.sampled_from(["pending", "answered", "applied"]),
    "questions": st.lists(words, min_size=1, max_size=2),
    "result": st.sampled_from([None, "success", "error"]),
    "Suggestion": st.just("") | words,
    "Answer": st.just("") | words,
    "Notes": st.just("") | words,
}
KINDS = {"task": (".ace-tasks/{}.s.md", TASK), "hitl": (".ace-local/hitl/{}.hitl.s.md", CASE)}
STAMPS = ["created_at", "updated_at", "updated_date", "delivered_at", "notified_at"]


def revision_as_saved(data, kind, meaning):
    """The revision of `meaning`, written in one of the many ways that mean the same."""
    fields = {key: value for key, value in meaning.items() if key.islower()} | {"id": "x"}
    body = fields.pop("body", "") + "".join(f"## {key}\n{text}\n" for key, text in meaning.items() if key.istitle())
    if "dependencies" in fields:
        fields["dependencies"] = data.draw(st.permutations(fields["dependencies"]))
    fields |= data.draw(st.dictionaries(st.sampled_from(STAMPS), st.datetimes().map(str), max_size=2))
    text = data.draw(st.sampled_from(["", "\ufeff"])) + page(dict(data.draw(st.permutations([*fields.items()]))), body)
    with TemporaryDirectory() as folder:
        path = Path(folder, KINDS[kind][0].format(data.draw(st.sampled_from(["x", "moved/x-renamed"]))))
        write(path, text.replace("\n", data.draw(st.sampled_from(["\n", "\r\n"]))))
        os.utime(path, (0, data.draw(st.integers(0, 2**31))))
        return rows(Path(folder))[f"{kind}:x"].revision


@settings(max_examples=150)
@given(st.data(), st.sampled_from(sorted(KINDS)))
@pytest.mark.slow
def test_files_have_equal_revisions_exactly_when_they_mean_the_same(data, kind):
    choices = KINDS[kind][1]
    meaning, field = data.draw(st.fixed_dictionaries(choices)), data.draw(st.sampled_from(sorted(choices)))
    other = meaning | {field: data.draw(choices[field].filter(lambda value: value != meaning[field]))}
    first, again, changed = (revision_as_saved(data, kind, each) for each in (meaning, meaning, other))
    assert first == again != changed


def test_finishing_a_dependency_revises_those_that_wait_for_it(world):
    write_task(world.folder, "a"), write_task(world.folder, "b", dependencies=["a"])
    before = rows(world.folder)["task:b"]
    write_task(world.folder, "a", status="blocked")
    assert rows(world.folder)["task:b"] == before
    write_task(world.folder, "a", status="done")
    assert rows(world.folder)["task:b"].revision != before.revision


def test_an_edit_of_the_same_size_and_time_is_seen(world):
    path = write_task(world.folder, "a", "one")
    before, stamp = rows(world.folder)["task:a"], path.stat().st_mtime_ns
    os.utime(write_task(world.folder, "a", "two"), ns=(stamp, stamp))
    assert rows(world.folder)["task:a"].revision != before.revision


states = st.tuples(st.sampled_from([None, "a"]), st.sampled_from([None, "1", "2"]), st.booleans(), st.booleans())


@given(states, states)
def test_worktrees(one, other):
    first, second = (worktree_row(Worktree(Path("/a"), *state, main=False)).revision for state in (one, other))
    assert (first == second) == (one == other)


faults = st.builds(Fault, st.sampled_from(["auth", "io", "timeout"]), st.text())


@given(faults, faults)
def test_health_follows_the_class_and_not_the_wording(one, other):
    assert (health_row("a", one).revision == health_row("a", other).revision) == (one.kind == other.kind)
