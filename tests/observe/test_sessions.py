from tests.support.agents import await_agent, kill_agent, scripted, set_mode
from tests.support.world import write


def test_a_session_row_follows_life_and_trouble_but_not_work(world):
    lab, api = world.lab("api", settings=scripted()), world.folder / "api"

    def row():
        (found,) = (row for row in world.json("observe", cwd=lab)["rows"] if row["key"] == "session:api")
        return found["facts"]["status"], found["revision"]

    assert row()[0] == "not_started"
    set_mode(world, "api", "error")
    world.run("start", "--reconcile", cwd=lab, code=1)
    assert row()[0] == "first_turn_failed"
    set_mode(world, "api", "ask")
    world.run("start", "--reconcile", cwd=lab)
    await_agent(api, "blocked")
    assert row()[0] == "blocked"
    set_mode(world, "api", "")
    await_agent(api, "idle")
    idle = row()
    set_mode(world, "api", "busy")
    world.run("send", "api", "Work", cwd=lab)
    assert row() == idle and idle[0] == "alive"
    kill_agent(api)
    assert row()[0] == "dead"
    world.run("stop", "api", cwd=lab)
    assert row()[0] == "stopped"


def test_a_broken_topology_degrades_the_sessions(world):
    lab = world.lab("api")
    write(lab / ".ace/lab/config.yml", "topology: [")
    assert world.json("observe", cwd=lab)["sources"]["sessions"]["class"] == "config"
