"""An edit to a task reaches its coworker, whoever drives the task."""

from tests.support.autopilot import heard, project, script
from tests.support.world import wait_until


def test_with_no_eyes_the_command_itself_tells_the_coworker(world):
    root = project(world, "t1", eyes={"enabled": False})
    script(world, "worker-t1-1", "true")
    world.run("work-on", "--task", "t1", cwd=root)
    world.run("task", "update", "t1", "--text", "Use five tries.", cwd=root)
    assert "Use five tries." in wait_until(lambda: heard(world, "worker-t1-1")[1:])[0]
    assert world.json("advance", cwd=root)["steps"] == []
