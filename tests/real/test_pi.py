import json

from lab.runs.messages import json_lines
from tests.support.agents import in_terminal
from tests.support.model import KEY, Shell
from tests.support.real.pi import PROFILE, login_file
from tests.support.world import REPOSITORY, wait_until, write

FIRST = "Take your first turn"
SETTINGS = {"profiles": {"overseer-default": PROFILE}}


def test_a_lab_with_a_wrong_key_is_partial_then_repaired_then_quiet(world, pi):
    lab = world.lab("api", "web", "docs", settings=SETTINGS)
    pi.key = "another"
    failed = world.json("start", "--reconcile", cwd=lab, code=1)
    assert (failed["status"], {each["first_turn"] for each in failed["projects"]}) == ("partial", {"failed"})
    assert "401" in failed["projects"][0]["message"]

    pi.key = KEY
    for _ in range(2):
        report = world.json("start", "--reconcile", cwd=lab)
        assert report["status"] == "ready"
        assert [each["pane"] for each in report["projects"]] == [each["pane"] for each in failed["projects"]]
    assert len(pi.answered) == 3


def test_a_lab_with_no_settings_gives_each_project_the_guide_and_one_prompt(world, pi):
    lab = world.lab("api", "web", "docs")
    write(world.home / ".pi/agent/APPEND_SYSTEM.md", "The user's own appended prompt.")
    mine = """export default (pi) =>
        pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + "Own extension." }));"""
    write(world.home / ".pi/agent/extensions/mine.ts", mine)
    for _ in range(2):
        assert world.json("start", "--reconcile", cwd=lab)["status"] == "ready"
    assert len(pi.answered) == 3
    for name in ("api", "web", "docs"):
        (request,) = pi.heard(f'"{world.folder / name}"')
        assert all(text in request.system for text in ("# Project overseer", "own appended prompt", "Own extension"))


def test_a_missing_key_is_a_failed_first_turn_that_says_so(world, pi):
    login_file(world).unlink()
    report = world.json("start", "--scope", "project", cwd=world.repo("api", SETTINGS), code=1)
    assert (report["status"], report["first_turn"]) == ("started", "failed")
    assert "no API key" in report["message"] and "needs a restart" in report["message"]


def test_long_instructions_reach_the_model_whole(world, pi):
    guide = 'Don\'t "quote" $HOME; `é` \\n #{pid}\n' * 2000
    root = world.repo("api", SETTINGS | {"start": {"instructions": "guide.md"}})
    write(root / "guide.md", guide)
    world.run("start", "--scope", "project", cwd=root)
    assert guide.strip() in pi.answered[0].system


def test_the_foreground_agent_reconciles_from_its_own_shell_tool(world, pi):
    lab = world.lab("api", "web", settings=SETTINGS)
    pi.on("overseer of the lab", Shell("overseer start --reconcile --format json"))
    in_terminal(world, "start", cwd=lab)
    (request,) = wait_until(lambda: [request for request in pi.answered if request.result], 120)
    assert "# Lab overseer" in request.system
    assert json.loads(request.result)["status"] == "ready"
    assert world.panes() == ["api overseer-api", "web overseer-web"]
    assert len(pi.heard(FIRST)) == 3


def test_the_demo_runs_with_a_real_agent(world, pi):
    assert "ready: 3 of 3" in world.run("demo", "--harness", "pi", cwd=world.folder).stdout
    assert len(pi.heard(FIRST)) == 3


def test_the_courier_keeps_its_signals_through_a_full_disk(world, tools):
    script = """
        const { run, signal } = await import(process.argv[1]), fs = await import("node:fs");
        fs.symlinkSync("/dev/full", `${run}/signals.jsonl`);
        signal("working"), signal("idle");
        fs.unlinkSync(`${run}/signals.jsonl`);
        fs.writeFileSync(`${run}/signals.jsonl`, '{"event": "wor');
        setTimeout(() => {}, 600);"""
    node = [tools / "conda/bin/node", "--input-type=module", "-e", script, REPOSITORY / "lab/harnesses/courier.mjs"]
    world.call(*node, env={"OVERSEER_RUN": str(world.folder)})
    assert json_lines(world.folder / "signals.jsonl") == [{"event": "working"}, {"event": "idle"}]
