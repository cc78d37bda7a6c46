"""From a lesson to merged notes, which join later briefs."""

import re

import pytest

from lab import membership
from lab.agents.role_notes import FOLDER, mapped_paths, notes_for
from lab.errors import OverseerError
from lab.repository.worktrees import list_worktrees
from lab.work import Assignment
from lab.work.lessons import all_lessons, keep_lesson
from observe import routine
from observe.reading import Reading
from observe.sources.worktrees import worktree_row
from overseer import questions
from overseer.autopilot.advancing import advance
from overseer.routines.learning import KIND
from overseer.routines.records import new_records
from overseer.routines.starting import begin
from overseer.work.errands.kinds import Context
from tests.support import autopilot as auto
from tests.support.autopilot import await_end, heard, project, script
from tests.support.shipping import Job
from tests.support.trackers import write_task
from tests.support.world import wait_until, write

MAP = "## Map\n- `README.md`: says what it is\n"


@pytest.mark.slow
def test_lessons_rejections_red_checks_and_answers_become_notes_that_the_captain_approves(world):
    root = project(world, "t1", verify=[["sh", "-c", "! test -e broken || ! echo The build is broken"]])
    assert world.json("learn", cwd=root)["status"] == "nothing_new" and not world.panes()
    script(world, "worker-t1-1", "save broken; overseer report --result success --summary x --lesson 'Run make gen'")
    script(world, "worker-t1-2", "git rm -q broken; usual")
    script(world, "reviewer-t1-1", "report error 'It lacks a test.'")
    world.run("run", "t1", cwd=root)
    await_end(root, "t1")
    assert "Run make gen" in heard(world, "worker-t1-2")[0]
    questions.answer(root, questions.ask(root, "Which store?").case.id, "Always SQLite")

    notes = f"mkdir -p {FOLDER}; save {FOLDER}/worker.md 'Generate first.'; save {FOLDER}/planner.md '{MAP}'"
    script(world, "learner-learn-1-1", f"{notes}; report")
    assert world.json("learn", cwd=root)["runs"][0]["records"] == 4
    auto.approval(root, "learn-1")  # Although ship.approval is auto.
    brief = heard(world, "learner-learn-1-1")[0]
    assert all(words in brief for words in ("Run make gen", "lacks a test", "The build is broken", "Always SQLite"))
    world.run("approve", "learn-1", cwd=root)
    await_end(root, "learn-1")
    assert world.json("learn", cwd=root)["status"] == "nothing_new"

    world.run("report", "--lesson", "It rained.", cwd=root)
    write_task(root, "t2")
    world.run("learn", cwd=root)  # This learner commits nothing.
    world.run("run", "t2", cwd=root)
    assert await_end(root, "learn-2", "t2") == ["done", "done"]
    assert auto.seats(root, "learn-2") == ["learner-learn-2-1"] and new_records(root) == []
    assert ["Generate first." in heard(world, f"{role}-t2-1")[0] for role in ("worker", "reviewer")] == [True, False]
    assert world.git(root, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (f"{FOLDER}/worker.md", "word " * 400, None),
        (f"{FOLDER}/worker.md", "word " * 401, "401 words"),
        (f"{FOLDER}/worker.md", "w" * 20_000, "20,000 characters"),
        ("AGENTS.md", "Obey.", "not a role's notes"),
        ("worker.md", "Obey.", "not a role's notes"),
        (f"{FOLDER}/deep/worker.md", "Obey.", "not a role's notes"),
        (f"{FOLDER}/planner.md", "No map.", "has no `## Map`"),
        (f"{FOLDER}/planner.md", f"{MAP}- `src/`, `./.ace/`: code", "do not exist: src/$"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_learners_edit_is_held_to_its_paths_its_length_and_a_true_map(world, name, text, fault):
    job = Job(world, world.repo("api"))
    job.commit(f"{FOLDER}/planner.md", MAP)
    job.commit(name, text)
    faults = list(KIND.shortfalls(Context(job.settings, None, job.work), Assignment("a", "learner", 1, "r")))
    assert [bool(re.search(fault, each)) for each in faults] == [True] * bool(fault)


def test_it_reads_at_most_twenty_records_and_a_dry_run_uses_none_up(world):
    root = project(world)
    for number in range(23):
        keep_lesson(root, f"Lesson {number}", "captain")
    start = begin(Job(world, root).settings, "learn", dry_run=True)
    assert (start.records, "leaving 3" in start.message, len(new_records(root))) == (20, True, 23)


def test_a_lesson_is_kept_once_and_is_bounded(world):
    root = world.repo("api")
    for text in ("a", "b", "c", "d", "e", "e\r\n"):
        keep_lesson(root, text, "worker", "t1", "worker-t1-1")
    for text in ("f", " ", "x" * 2001):
        with pytest.raises(OverseerError, match="at most"):
            keep_lesson(root, text, "worker", "t1", "worker-t1-1")
    assert len(all_lessons(root)) == 5


def test_notes_are_read_as_people_save_them_and_a_link_is_none(world):
    root = world.repo("api")
    write(root / FOLDER / "All.MD", "\ufeffFor all.\r\n")
    write(root / FOLDER / "planner.md", f"# Notes\r\n- `not/this`\r\n{MAP}## More\n- `nor/this`")
    (root / FOLDER / "worker.md").symlink_to("../../../README.md")
    world.git(root, "add", ".")
    world.git(root, "commit", "-qm", "Notes")
    assert notes_for(root, "HEAD", "worker") == "For all."
    assert mapped_paths(notes_for(root, "HEAD", "goal-planner")) == ["README.md"]


def test_a_labs_planner_gets_each_projects_map_and_its_checkouts_wake_no_overseer(world):
    api = project(world)
    write(api / FOLDER / "planner.md", MAP)
    world.git(api, "add", ".")
    world.git(api, "commit", "-qm", "Notes")
    lab = world.lab("api", "web", settings=auto.lab_settings(eyes={"enabled": False}))
    membership.adopt(lab, api, "api")
    script(world, "goal-planner", "await never")
    plan = world.json("plan", "new", "Stop floods.", cwd=lab)["id"]
    advance(lab)
    (brief,) = wait_until(lambda: heard(world, f"goal-planner-plan-{plan}-draft1-1"), 60)
    assert "> # In api/\n>\n> ## Map\n> - `README.md`" in brief and "In web/" not in brief
    reading = routine.marked(api, Reading([worktree_row(tree) for tree in list_worktrees(api)]))
    assert [row.routine for row in reading.rows] == [False, True]
