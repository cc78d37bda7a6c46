"""A plain task may wait for a task of another project."""

import pytest

from tests.support.autopilot import await_end, await_phase, heard, needs, project, script
from tests.support.world import write


@pytest.mark.slow
def test_a_task_starts_once_the_other_projects_task_is_done(world):
    api, web = project(world, "t1"), project(world, "t2", name="web")
    lab = world.lab("api", "web")
    script(world, "worker-t1-1", "await go; usual")
    world.run("task", "update", "web/t2", "--depends-on", "API/t1", cwd=lab)
    assert "cycle" in world.run("task", "update", "api/t1", "--depends-on", "web/t2", cwd=lab, code=1).stderr
    assert "t9" in world.run("task", "update", "api/t1", "--depends-on", "web/t9", cwd=lab, code=1).stderr

    world.run("run", "web/t2", cwd=lab)
    assert needs(world, lab) == [("dependency", "t2")]
    world.run("run", "api/t1", cwd=lab)
    assert "api/t1" in await_phase(web, "t2", waits_for="dependency").reason
    assert not heard(world, "worker-t2-1")
    write(world.folder / "go", "")
    assert await_end(api, "t1") + await_end(web, "t2") == ["done", "done"]
