from pathlib import Path

import pytest

from lab.tasks import load_tasks
from lab.tasks.asks import ask_digest
from lab.tasks.changes import create_task, update_task
from tests.support.trackers import write_backlog_task, write_task
from tests.support.world import write

TEXT = "Add login.\n\n## Details\n\n- [ ] It works"
CRITERIA = "\n## Acceptance Criteria\n<!-- AC:BEGIN -->\n- [ ] #1 Is fast\n<!-- AC:END -->\n"


def marked(heading, name, text):
    return f"\n## {heading}\n\n<!-- SECTION:{name}:BEGIN -->\n{text}\n<!-- SECTION:{name}:END -->\n"


class Edited:
    def __init__(self, root, store):
        write(root / "backlog/config.yml", {"task_prefix": "back"})
        task = create_task(root, "Login", TEXT, store=store).task
        self.root, self.id, self.path = root, task.id, Path(task.path)
        self.rewrite(lambda text: text + CRITERIA)

    def rewrite(self, change):
        self.path.write_bytes(change(self.path.read_text()).encode())

    def update(self, fields=None, **options):
        return update_task(self.root, self.id, fields, **options)

    def digest(self):
        return ask_digest(load_tasks(self.root).get(self.id))


@pytest.fixture(params=["ace", "backlog"])
def task(request, world):
    return Edited(world.repo("api"), request.param)


def test_bookkeeping_leaves_the_digest(task):
    before = task.digest()
    for note in ("Add login.", "  indented\r\n\r\n## A heading  \r\n- [ ] a box", "Add login."):
        task.update({"status": "in-progress", "priority": "high", "files": ["a.py"]}, note=note)
        assert task.digest() == before
    task.rewrite(lambda text: text + marked("Implementation Notes", "NOTES", "## Found\nA bug."))
    task.update(note="After the section.")
    task.rewrite(lambda text: "\ufeff" + text.replace("[ ] #1", "[X] #1").replace("[ ] It", "[x] It"))
    task.rewrite(lambda text: text.replace("\n", "  \r\n") + "\r\n\r\n")
    assert task.digest() == before


def test_backlogs_plan_and_summary_are_notes(world):
    task = Edited(world.repo("api"), "backlog")
    before = task.digest()
    task.rewrite(lambda text: text + marked("Implementation Plan", "PLAN", "1. Go"))
    task.rewrite(lambda text: text + marked("Final Summary", "FINAL_SUMMARY", "Went."))
    assert task.digest() == before


def test_each_edit_of_the_ask_changes_it(task):
    digests = [task.digest()]
    task.update(note="A note.")
    for edit in (
        lambda: task.update({"title": "Logout"}),
        lambda: task.rewrite(lambda text: text.replace("Is fast", "Is slow")),
        lambda: task.rewrite(lambda text: text + "\nAnd by hand.\n"),
        lambda: task.update(text="Something else."),
    ):
        edit()
        digests.append(task.digest())
    assert len(set(digests)) == len(digests)


def test_a_new_text_keeps_the_title_notes_and_line_ends(task):
    task.update(note="A note.")
    task.rewrite(lambda text: text.replace("\n", "\r\n"))
    changed = task.update(text="First\n\n## Second").task
    content = task.path.read_bytes()
    assert changed.title == "Login" and "Add login" not in changed.page.body and changed.page.body.endswith("A note.")
    assert b"First\r\n\r\n## Second" in content and b"\n" not in content.replace(b"\r\n", b"")
    assert ("Is fast" in changed.page.body) == (changed.store == "backlog")
    again = task.update(text="First\n\n## Second")
    assert again.after == again.before


def test_a_new_text_fits_files_that_were_written_by_hand(world):
    root = world.repo("api")
    write_backlog_task(root, "TASK-1", "## Description\n\nOld.\n\n## Acceptance Criteria\n\n- [ ] Kept")
    write_task(root, "a", "Old.\n\n## The title")
    body = world.json("task", "update", "1", "--text", "New.", cwd=root) and load_tasks(root).get("TASK-1").page.body
    assert "Old." not in body and body.index("New.") < body.index("Kept")
    assert update_task(root, "a", text="New.").task.page.body == "# The title\n\nNew."
    assert "is empty" in world.run("task", "update", "a", "--text", " ", cwd=root, code=2).stderr
