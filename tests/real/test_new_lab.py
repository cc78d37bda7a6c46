"""From nothing to a running lab, on the real agents."""

from contextlib import ExitStack

from lab.harnesses import MODEL_HARNESSES
from tests.support.agents import await_agent, await_screen, in_terminal, state
from tests.support.model import Shell
from tests.support.real import agent_module, real_agent
from tests.support.work import commit
from tests.support.world import wait_until

FIRST = "Take your first turn"


def test_a_lab_with_a_project_on_each_harness_is_ready_from_one_command_and_again_after_tmux_is_killed(world, tools):
    lab = world.lab(*MODEL_HARNESSES, settings={"profiles": {"overseer-default": {"harness": "clerk"}}})
    world.settings(world.home, {"start": {"first_turn_timeout": 200}, "work": {"verify": [["true"]]}})
    with ExitStack() as agents:
        models = {name: agents.enter_context(real_agent(name, world, tools)) for name in MODEL_HARNESSES}
        for name in MODEL_HARNESSES:
            world.settings(world.folder / name, {"profiles": {"overseer-default": agent_module(name).PROFILE}})
            agent_module(name).trust(world, world.folder / name)
        checks = world.json("doctor", cwd=lab)
        assert checks["message"] == "0 errors and 0 warnings.", checks  # So each TESTED is the pinned version.

        report = world.json("start", "--reconcile", cwd=lab)
        assert report["status"] == "ready"
        assert [(each["agent"], each["first_turn"]) for each in report["projects"]] == [
            (name, "confirmed") for name in MODEL_HARNESSES
        ]
        assert {name: len(model.heard(FIRST)) for name, model in models.items()} == dict.fromkeys(models, 1)

        for name in MODEL_HARNESSES:
            await_agent(world.folder / name, "idle")
        world.tmux("kill-server")
        report = world.json("start", "--reconcile", cwd=lab)
        assert [(each["status"], each["resumed"]) for each in report["projects"]] == [("started", True)] * len(models)
        assert [len(model.heard("You were restarted")) for model in models.values()] == [1] * len(models)


def test_init_doctor_and_start_reach_a_running_lab_with_no_file_edited(world, pi):
    projects = [world.repo(f"code/{name}") for name in ("api", "web")]
    for root in projects:
        commit(world, root, "Makefile", "test:\n")
    lab = world.folder / "code"
    pi.on("overseer start --reconcile", Shell("overseer start --reconcile"))
    assert "2 projects: api, web" in world.run("init", cwd=lab).stdout
    assert "ready: 0 errors and 0 warnings." in world.run("doctor", cwd=lab).stdout

    terminal = in_terminal(world, "start", cwd=lab)
    await_screen(terminal, "2 of 2 projects ready", 180)
    for root in (lab, *projects):
        await_agent(root, "idle")
        wait_until(lambda root=root: state(root).first_turn == "confirmed")
    assert "ready: 0 errors and 0 warnings." in world.run("doctor", cwd=lab).stdout
