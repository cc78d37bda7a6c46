import pytest

from lab.tasks import load_tasks
from lab.tasks.changes import create_task, uncommitted_tasks, update_task
from lab.tasks.notes import split_notes
from tests.support.trackers import page
from tests.support.world import write

SETTINGS = 'statuses: ["Inbox", "Shipped"]\ntask_prefix: "job"\n'


@pytest.fixture
def root(world):
    return world.repo("api")


@pytest.mark.parametrize(
    ("config", "line", "folder"),
    [
        ("backlog/config.yaml", "", "backlog"),
        (".backlog/config.yaml", "", ".backlog"),
        ("backlog.config.yml", "", "backlog"),
        ("backlog.config.yml", 'backlog_directory: "docs/backlog"', "docs/backlog"),
        ("backlog.config.yml", "backlogDirectory: ./plans/tasks/", "plans/tasks"),
        ("backlog/config.yml", 'project_name: "The "best" api"', "backlog"),
        ("backlog/config.yml", 'project_name: "C:\\dir"\nlabels: ["a "b""]\ndefault_editor: ""x" -w"', "backlog"),
    ],
)
def test_the_tracker_is_read_and_written_where_its_tool_keeps_it(root, config, line, folder):
    write(root / config, f"{line}\n{SETTINGS}".replace("\n", "\r\n"))
    write(root / folder / "completed/job-1 - Old.md", page({"id": "JOB-1", "status": "Shipped"}))
    write(root / folder / "tasks/job-2 - Open.md", page({"id": "JOB-2", "status": "Inbox"}))
    assert create_task(root, "New").task.path == str(root / folder / "tasks/job-3 - New.md")
    assert {task.id: (task.status, task.place) for task in load_tasks(root).by_id.values()} == {
        "JOB-1": ("done", "archived"),
        "JOB-2": ("pending", "current"),
        "JOB-3": ("pending", "current"),
    }
    assert split_notes(update_task(root, "2", note="A note.").task)[1] == ["A note."]
    assert uncommitted_tasks(root) == 3 and list(root.rglob(".ace-local")) == [root / ".ace-local"]


@pytest.mark.parametrize("folder", ["../elsewhere", "/tasks", "."])
def test_a_folder_outside_the_project_is_an_error_and_not_an_empty_tracker(root, folder):
    write(root / "backlog.config.yml", f"project_name: api\nbacklog_directory: {folder}\n")
    (why,) = load_tasks(root).unseen
    assert "backlog.config.yml:2: backlog_directory is not a folder inside the project" in why
