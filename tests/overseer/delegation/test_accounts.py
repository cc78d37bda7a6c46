import pytest

from lab.system.keeper import BROKER
from observe.ledger import records
from tests.support.agents import launches
from tests.support.work import as_seat, project, report, worked
from tests.support.world import write

TOKEN = "reviewers-0123456789"


def with_account(world, script):
    world.settings(world.home, {"servers": {"work": {"kind": "gitea", "url": "http://127.0.0.1:1", "token_env": "T"}}})
    world.env["T"] = "captains-0123456789"
    sections = {"roles": {"reviewer": {"token_command": ["sh", "-c", script]}}, "ship": {"server": "work"}}
    return project(world, "t1", sections=sections, verify=[["env"]])


@pytest.mark.slow
def test_a_roles_token_reaches_only_its_own_run(world):
    vault = write(world.folder / "vault", f"\ufeff{TOKEN}\r\nlogin: bob\r\n")
    root = with_account(world, f"cat {vault}")
    worked(world, root, "t1")
    world.run("handoff", "--task", "t1", cwd=root)
    worker, reviewer = (each["env"] for each in launches(world))
    assert (worker.get("T"), reviewer["T"], reviewer["OVERSEER_FORGE_TOKEN"]) == (None, TOKEN, TOKEN)
    assert TOKEN not in str(worker) and world.env["T"] not in str(reviewer)
    assert not (worker["OVERSEER_EYES_PID_FILE"] or reviewer["OVERSEER_EYES_PID_FILE"])  # Each lacks the eyes' token.

    path = root / ".ace/overseer/config.yml"
    write(path, path.read_text().replace("enabled: false", "enabled: true"))
    del reviewer[BROKER]  # Which serves only the reviewer's own processes.
    world.run("eyes", "start", cwd=root, env=reviewer | as_seat(root, "reviewer-t1-1"))
    holders = [each for each in world.processes() if TOKEN in str([each.environ(), each.cmdline()])]
    assert {each.environ()["OVERSEER_RUN"] for each in holders} == {reviewer["OVERSEER_RUN"]}
    assert records.live_server(root).process.pid not in [each.pid for each in holders]
    assert not any(TOKEN in str(each.cmdline()) for each in holders)
    report(world, root, "t1")
    world.run("process-reports", cwd=root)
    files = (path for path in world.folder.rglob("*") if path.is_file())
    assert {path.name for path in files if TOKEN.encode() in path.read_bytes()} == {"vault", "agents.jsonl"}


@pytest.mark.parametrize(("script", "words"), [("echo $T; exit 3", "status 3"), ("true", "printed no token")])
def test_a_role_whose_token_cannot_be_read_is_not_launched(world, script, words):
    root = with_account(world, script)
    worked(world, root, "t1")
    refused = world.json("handoff", "--task", "t1", cwd=root, code=1)
    assert words in refused["message"] and world.env["T"] not in refused["message"]
    assert (refused["progress"], len(launches(world))) == ("planned", 1)
