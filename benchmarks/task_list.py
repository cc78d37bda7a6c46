"""`task list` beside Backlog.md's own listing of the same tracker."""

from benchmarks._timing import compare, timed
from tests.support.backlog import backlog_in
from tests.support.trackers import write_backlog_task
from tests.support.world import OVERSEER, REPOSITORY, new_world

TEXT = "## Description\n\n" + "The form checks each field as it is left, and says what to mend.\n" * 15


def main():
    if not ((tools := REPOSITORY / ".tools") / "installed").exists():
        print("  skipped: `make test-real` installs the real `backlog`")
        return
    with new_world() as world:
        root = world.repo("api")
        backlog = backlog_in(world, tools.resolve(), root)
        for number in range(1, 601):
            fields = {"assignee": ["@me"], "created_date": "2026-04-07 11:43", "labels": ["auth"], "priority": "high"}
            fields |= {"title": f"Task {number}", "status": ("To Do", "In Progress", "Done")[number % 3]}
            needs = [f"BACK-{number - 1}"] if number % 2 == 0 else []
            write_backlog_task(root, f"BACK-{number}", TEXT, dependencies=needs, **fields)
        world.git(root, "add", ".")
        world.git(root, "commit", "-qm", "Plan")

        def ours():
            return world.call(OVERSEER, "task", "list", cwd=root)

        def theirs():
            return backlog("task", "list", "--plain")

        assert ours().count("Task ") == theirs().count("Task ") == 600
        compare("600 tasks", lambda: timed(ours), "backlog task list --plain", lambda: timed(theirs), 1)
