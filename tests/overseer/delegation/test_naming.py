import pytest

from lab.errors import OverseerError
from lab.tasks import PRIVATE
from lab.tasks.changes import create_task
from overseer.work import named_task


def test_tasks_made_together_in_both_trees_each_have_their_own_name(world):
    tasks = [create_task(world.folder, "A task", store=store).task for store in ("", PRIVATE) * 2]
    for task in tasks:
        assert named_task(world.folder, task.id).path == named_task(world.folder, task.id[-3:]).path == task.path
    with pytest.raises(OverseerError, match="fits 2 tasks"):
        named_task(world.folder, ".t.")
