import pytest

from lab.system import git
from lab.tasks import load_tasks
from lab.tasks.carrying import carrying_task_edits
from lab.tasks.changes import update_task
from tests.support.trackers import write_backlog_task, write_task
from tests.support.world import write

BODY = "Do it.\n\n## Acceptance Criteria\n\n- [ ] #1 It works\n\n## Notes\n\nNone yet.\n\nReally."


class Site:
    """A committed task that is in progress here, and a worktree in which its worker ticks a criterion."""

    def __init__(self, world, write_it=write_backlog_task, line_end="\n"):
        self.world, self.root, self.tree = world, world.repo("api"), world.folder / "tree"
        self.file = write_it(self.root, "TASK-1", BODY)
        write(self.file, self.file.read_text().replace("\n", line_end))
        world.git(self.root, "add", "."), world.git(self.root, "commit", "-qm", "Add a task")
        world.git(self.root, "worktree", "add", "-q", self.tree)
        update_task(self.root, "1", {"status": "in-progress"})
        self.theirs = self.tree / self.file.relative_to(self.root)
        ticked = self.theirs.read_bytes().decode().replace("[ ]", "[x]")
        write(self.theirs, ticked.replace("status: To Do", f"status: Done{line_end}updated_date: '2030-01-01'"))

    def merge(self):
        self.world.git(self.tree, "add", "-A"), self.world.git(self.tree, "commit", "-qm", "Work")
        head = self.world.git(self.tree, "rev-parse", "HEAD")
        with carrying_task_edits(self.root, self.root, head):
            git.git(self.root, "merge", "--ff-only", head)
        return load_tasks(self.root).get("TASK-1")

    def state(self):
        return self.file.read_bytes(), self.world.git(self.root, "ls-files", "--stage")


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize(("write_it", "line_end"), [(write_backlog_task, "\n"), (write_task, "\r\n")])
def test_the_workers_tick_and_our_status_both_survive(world, write_it, line_end, staged):
    site = Site(world, write_it, line_end)
    if staged:
        world.git(site.root, "add", site.file)
    task = site.merge()
    assert task.status == "in-progress" and "[x]" in task.page.body
    assert world.git(site.root, "diff", "--numstat", "HEAD").split()[:2] == ["1", "1"]
    assert world.git(site.root, "diff", "--cached") == ""


def test_other_edits_are_carried_too_also_when_the_worker_moves_the_file(world):
    site = Site(world)
    update_task(site.root, "1", note="Mind the cache.")
    (site.tree / "backlog/completed").mkdir()
    site.theirs.rename(site.tree / "backlog/completed/task-1 - Renamed.md")
    task = site.merge()
    assert task.path.endswith("completed/task-1 - Renamed.md") and not site.file.exists()
    assert "[x]" in task.page.body and task.page.body.endswith("Mind the cache.")


@pytest.mark.parametrize("obstacle", ["conflict", "staged apart", "deleted", "another file"])
def test_a_refused_merge_changes_nothing(world, obstacle):
    site = Site(world)
    if obstacle == "conflict":
        write(site.file, site.file.read_text().replace("It works", "It is fast"))
    elif obstacle == "staged apart":
        world.git(site.root, "add", site.file)
        update_task(site.root, "1", note="Later.")
    elif obstacle == "deleted":
        site.theirs.unlink()
    else:
        write(site.root / "README.md", "Mine."), write(site.tree / "README.md", "Theirs.")
    before = site.state()
    with pytest.raises(git.GitError):
        site.merge()
    assert site.state() == before


def test_a_merge_that_was_killed_after_the_files_were_readied_can_be_run_again(world):
    site = Site(world)
    update_task(site.root, "1", note="Mind the cache.")
    world.git(site.tree, "commit", "-qam", "Tick")
    with carrying_task_edits(site.root, site.root, world.git(site.tree, "rev-parse", "HEAD")):
        pass
    write(site.tree / "more", "")
    task = site.merge()
    assert task.status == "in-progress" and "[x]" in task.page.body and task.page.body.count("Mind the cache.") == 1
