"""The board shows a host's projects as it pushes them, and reads and acts there."""

import pytest

from tests.support import autopilot as auto
from tests.support.board import open_board, piloted
from tests.support.hosts import lab_with, unplug
from tests.support.trackers import write_case


@pytest.mark.slow
@piloted
async def test_a_remote_approval_is_reviewed_and_given_and_an_outage_shows(world, box, monkeypatch):
    api = auto.project(box, "t1", approval="captain")
    lab = lab_with(world, {"box": [api]})
    monkeypatch.chdir(lab)
    world.run("run", "api/t1", cwd=lab)
    auto.approval(api, "t1")
    async with open_board(lab, (140, 40)) as captain:
        await captain.see("approval")
        await captain.press("2")
        await captain.choose("api (on box)")
        await captain.press("enter", then="Task t1")
        await captain.choose("Task t1")
        await captain.press("enter", then="Gate:")
        await captain.choose("log: verify")
        await captain.see("$ true")
        await captain.press("1", "enter", then="+worker-t1-1")
        await captain.until(lambda: captain.app.screen._armed)
        await captain.press("y", then="Approved api/t1")
        assert auto.await_end(api, "t1") == ["done"]

        write_case(api, "q1", title="Pushed?")
        await captain.see("Pushed?", "A or B?")
        unplug(box, lab)
        await captain.see("host down", "No route to host")
        await captain.until(lambda: "Pushed?" not in captain.screen)
