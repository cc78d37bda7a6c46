import json
import shutil
from pathlib import Path

import psutil
import pytest

from lab import runs
from lab.roots import state_dir
from lab.system.processes import identify
from tests.support.agents import (
    await_agent,
    await_screen,
    heard,
    in_terminal,
    kill_agent,
    launches,
    scripted,
    set_mode,
)
from tests.support.world import wait_until, write


def reconcile(world, lab, *args, **options):
    report = world.json("start", "--reconcile", *args, cwd=lab, **options)
    return report, {project["id"]: project for project in report["projects"]}


def test_a_lab_starts_once_and_a_second_start_costs_nothing(world):
    lab = world.lab("api", "web.v2", settings=scripted())
    report, projects = reconcile(world, lab)
    assert (report["status"], report["count"], report["scope"]) == ("ready", 2, "lab")
    expected = {"status": "started", "first_turn": "confirmed", "prompt_failed": False, "replaced_pane": None}
    expected |= {"workspace": "web_v2", "label": "overseer-web.v2", "agent": "scripted", "scope": "project"}
    assert expected.items() <= projects["web.v2"].items()
    assert projects["api"]["instructions"]["source"] == "wfi://overseer/start"
    pid = launches(world, "api")[0]["pid"]
    listing = world.panes("#{session_name} #{window_name} #{@overseer_label} #{@overseer_root} #{pane_pid}")
    assert listing[0] == f"api overseer-api overseer-api {world.folder / 'api'} {pid}"

    again, reused = reconcile(world, lab)
    assert again["status"] == "ready"
    assert [(each["status"], each["pane"]) for each in reused.values()] == [
        ("reused", each["pane"]) for each in projects.values()
    ]
    assert (len(launches(world)), len(heard(world)), len(world.panes())) == (2, 2, 2)
    assert world.git(world.folder / "api", "status", "--porcelain") == ""


def test_an_empty_list_is_ready(world):
    assert reconcile(world, world.lab())[0]["status"] == "ready"


def test_a_dry_run_needs_no_tmux_and_writes_nothing(world):
    lab = world.lab("api", settings=scripted())
    before = set(world.folder.rglob("*"))
    for form in (["--reconcile"], ["--scope", "lab"], []):
        report = world.json("start", *form, "--dry-run", cwd=lab, env={"PATH": "/nowhere"})
        assert [report["status"], report["projects"][0]["status"]] == ["dry_run", "dry_run"]
    assert set(world.folder.rglob("*")) == before


def test_scope_lab_also_starts_the_labs_agent_which_a_reconcile_leaves_alone(world):
    lab = world.lab("api", settings=scripted("{instructions}"))
    report = world.json("start", "--scope", "lab", cwd=lab)
    assert (report["status"], report["workspace"], report["first_turn"]) == ("ready", "overseer", "confirmed")
    assert Path(launches(world, "lab")[0]["argv"][0]).read_text().startswith("# Lab overseer")
    kill_agent(lab)
    assert reconcile(world, lab)[0]["status"] == "ready"
    assert len(launches(world, "lab")) == 1


def test_a_lab_whose_own_first_turn_fails_is_partial(world):
    set_mode(world, "lab", "error")
    report = world.json("start", "--scope", "lab", cwd=world.lab("api", settings=scripted()), code=1)
    assert (report["status"], report["first_turn"], report["prompt_failed"]) == ("partial", "failed", True)


def test_each_bad_project_is_blocked_alone(world):
    lab = world.lab("good", "nested", "broken", "exits", settings=scripted())
    world.settings(world.folder / "nested", {"start": {"scope": "lab"}})
    world.settings(world.folder / "broken", "start:\n  profil: x\n")
    set_mode(world, "exits", "exit")
    listed = [{"id": name, "path": f"../{name}"} for name in ("good", "nested", "broken", "exits", "gone")]
    write(lab / ".ace/lab/config.yml", {"topology": {"projects": [*listed, {"id": "self", "path": "."}]}})
    report, projects = reconcile(world, lab, code=1)
    assert report["status"] == "partial"
    assert [each["status"] for each in projects.values()] == ["started"] + ["blocked"] * 5
    assert "config.yml:2: unknown key 'profil' in start. Did you mean 'profile'?" in projects["broken"]["message"]
    assert "status 3" in projects["exits"]["message"]
    assert "cannot find my config" in projects["exits"]["message"]
    assert "the lab itself" in projects["self"]["message"]
    table = world.run("start", "--reconcile", cwd=lab, code=1).stdout
    assert "there is no folder" in table and "partial: 1 of 6 projects ready" in table


def test_a_failed_first_turn_is_repaired_without_a_restart_and_shows_no_key(world):
    lab = world.lab("api", settings=scripted())
    set_mode(world, "api", "error")
    report, projects = reconcile(world, lab, code=1, env={"MODEL_KEY": "sk-very-secret"})
    api = projects["api"]
    assert (report["status"], api["status"], api["first_turn"], api["prompt_failed"]) == (
        *("partial", "started", "failed", True),
    )
    assert "401 bad key" in api["message"] and "overseer start --restart api" in api["message"]
    assert "sk-very-secret" not in json.dumps(report)
    set_mode(world, "api", "")
    assert reconcile(world, lab)[1]["api"]["first_turn"] == "confirmed"
    reconcile(world, lab)
    assert (len(launches(world)), len(heard(world))) == (1, 2)


@pytest.mark.parametrize("args", [(), ("--prompt", "{prompt}")], ids=["inbox", "arguments"])
def test_a_dialog_is_shown_and_the_prompt_runs_once_after_it(world, args):
    lab = world.lab("api", settings=scripted(*args))
    world.settings(world.folder / "api", {"start": {"first_turn_timeout": 1}})
    set_mode(world, "api", "dialog")
    reconcile(world, lab, code=1)
    wait_until(lambda: "trust" in world.screen("api:"))
    api = reconcile(world, lab, code=1)[1]["api"]
    assert (api["first_turn"], api["prompt_failed"]) == ("unconfirmed", True)
    assert "Do you trust this folder?" in api["message"] and "overseer attach api" in api["message"]
    set_mode(world, "api", "")
    wait_until(lambda: heard(world))
    await_agent(world.folder / "api", "idle")
    assert reconcile(world, lab)[0]["status"] == "ready"
    assert len(heard(world)) == 1


def test_a_dead_overseer_is_replaced(world):
    lab = world.lab("api", settings=scripted())
    old = reconcile(world, lab)[1]["api"]["pane"]
    kill_agent(world.folder / "api")
    wait_until(lambda: world.panes("#{pane_dead}") == ["1"])
    api = reconcile(world, lab)[1]["api"]
    assert (api["status"], api["replaced_pane"]) == ("started", old)
    assert world.panes("#{pane_id}") == [api["pane"]]


def test_other_sessions_and_panes_are_left_alone(world):
    lab = world.lab("api", "web", settings=scripted())
    for name in ("api-v2", "web"):
        world.tmux("new-session", "-d", "-s", name, "-n", "mine", "sleep", "600")
    reconcile(world, lab)
    assert world.panes() == ["api overseer-api", "api-v2 mine", "web mine", "web overseer-web"]
    world.run("stop", "--all", "--yes", cwd=lab)
    assert world.panes() == ["api-v2 mine", "web mine"]


def test_after_a_server_restart_a_pane_with_the_old_id_is_not_ours(world):
    lab = world.lab("api", settings=scripted())
    old = reconcile(world, lab)[1]["api"]["pane"]
    server = psutil.Process(int(world.tmux("display", "-p", "#{pid}")))
    world.tmux("kill-server")
    wait_until(lambda: server not in world.processes())
    assert world.tmux("new-session", "-dP", "-F", "#{pane_id}", "-s", "api", "-n", "mine", "sleep", "600") == old
    api = reconcile(world, lab)[1]["api"]
    assert (api["status"], api["replaced_pane"]) == ("started", None)
    assert world.panes() == ["api mine", "api overseer-api"]


def test_a_pane_of_ours_that_a_person_took_over_is_left_to_them(world):
    lab = world.lab("api", settings=scripted())
    old = reconcile(world, lab)[1]["api"]["pane"]
    world.tmux("respawn-pane", "-k", "-t", old, "sleep", "600")
    new = reconcile(world, lab)[1]["api"]["pane"]
    assert world.panes("#{pane_id} #{@overseer_label}") == [f"{old} ", f"{new} overseer-api"]


def test_an_owner_is_reused_in_whichever_session_it_is(world):
    lab = world.lab("api", settings=scripted())
    reconcile(world, lab)
    world.tmux("rename-session", "-t", "api", "elsewhere")
    api = reconcile(world, lab)[1]["api"]
    assert (api["status"], api["workspace"], world.panes()) == ("reused", "elsewhere", ["elsewhere overseer-api"])


@pytest.mark.parametrize(("root", "words"), [("api", "two overseers"), ("other/api", "for another root")])
def test_a_contested_label_blocks(world, root, words):
    lab = world.lab("api", settings=scripted())
    if root == "api":
        reconcile(world, lab)
    pane = world.tmux("new-session", "-dP", "-F", "#{pane_id}", "-s", "x" if root == "api" else "api", "sleep", "600")
    world.tmux("set", "-p", "-t", pane, "@overseer_label", "overseer-api")
    world.tmux("set", "-p", "-t", pane, "@overseer_root", world.folder / root)
    before = world.panes()
    api = reconcile(world, lab, code=1)[1]["api"]
    assert (api["status"], world.panes()) == ("blocked", before)
    assert words in api["message"]


def test_a_deleted_state_folder_does_not_double_the_agent(world):
    lab = world.lab("api", settings=scripted())
    reconcile(world, lab)
    await_agent(world.folder / "api", "idle")
    shutil.rmtree(state_dir(world.folder / "api"))
    api = reconcile(world, lab, code=1)[1]["api"]
    assert (api["status"], api["first_turn"], len(launches(world))) == ("reused", "unconfirmed", 1)
    assert world.json("start", "--restart", "api", "--yes", cwd=lab)["first_turn"] == "confirmed"
    assert len(world.panes()) == 1 and not identify(launches(world)[0]["pid"])  # A zombie has ended too.


def wrap_tmux(world, script):
    real = (world.bin / "tmux").resolve()
    folder = world.folder / "wrapped"
    write(folder / "tmux", f'#!/bin/sh\nreal={real}\n{script}\nexec $real "$@"\n').chmod(0o755)
    return {"PATH": f"{folder}:{world.env['PATH']}"}


def test_a_failed_listing_blocks_and_starts_nothing(world):
    lab = world.lab("api", settings=scripted())
    env = wrap_tmux(world, 'case "$*" in *list-panes*) echo "lost server" >&2; exit 1;; esac')
    api = reconcile(world, lab, code=1, env=env)[1]["api"]
    assert (api["status"], world.panes()) == ("blocked", [])
    assert "lost server" in api["message"]


@pytest.mark.parametrize("step", ["new-session", "@overseer_pid"])
def test_a_start_killed_midway_leaves_no_agent_and_runs_again(world, step):
    lab = world.lab("api", "web", settings=scripted())
    env = wrap_tmux(world, f'case "$*" in *{step}*) $real "$@"; kill -9 $PPID; exit;; esac')
    world.run("start", "--reconcile", cwd=lab, env=env, code=-9)
    wait_until(lambda: "0" not in world.panes("#{pane_dead}"))
    assert reconcile(world, lab)[0]["status"] == "ready"
    assert (len(launches(world)), len(heard(world)), len(world.panes())) == (2, 2, 2)


def test_a_quiet_reconcile_asks_tmux_twice(world):
    lab = world.lab("a", "b", "c", settings=scripted())
    reconcile(world, lab)
    reconcile(world, lab, env=wrap_tmux(world, f"echo call >> {world.folder}/calls"))
    assert (world.folder / "calls").read_text().split() == ["call"] * 2


def test_an_old_or_missing_tmux_is_one_message_and_nothing_made(world):
    lab = world.lab("api", settings=scripted())
    old = wrap_tmux(world, "echo tmux 3.1c; exit")
    for env, words in ((old, "tmux 3.1c is too old"), ({"PATH": "/nowhere"}, "tmux is not on PATH")):
        report = reconcile(world, lab, code=1, env=env)[0]
        assert report["status"] == "blocked" and words in report["message"]
    assert not list(world.folder.glob("*/.ace-local"))


def test_no_topology_is_blocked(world):
    report = world.json("start", "--reconcile", cwd=world.repo("api"), code=1)
    assert (report["status"], report["scope"]) == ("blocked", "lab")
    assert "no lab topology" in report["message"]


def test_a_project_taken_off_the_list_is_reported_and_left_running(world):
    lab = world.lab("api", "web", settings=scripted())
    reconcile(world, lab)
    world.lab("api")
    report = reconcile(world, lab)[0]
    assert (report["status"], [each["id"] for each in report["unlisted"]]) == ("ready", ["web"])
    assert len(world.panes()) == 2
    world.run("stop", "web", "--yes", cwd=lab)
    assert reconcile(world, lab)[0]["unlisted"] == []


def test_odd_names_stay_text_under_the_c_locale(world):
    names = ["café #{pid} #[x] ##", "a 'b' \"c\" $(touch hit);", "[red]x"]
    lab = world.lab(*names, settings=scripted())
    env = {"LC_ALL": "C"}
    assert reconcile(world, lab, env=env)[0]["status"] == "ready"
    assert {entry["cwd"] for entry in launches(world)} == {str(world.folder / name) for name in names}
    _, projects = reconcile(world, lab, env=env)
    assert [(each["status"], each["workspace"]) for each in projects.values()] == [
        ("reused", name.replace("$", "_")) for name in names
    ]
    assert f"overseer-{names[0]}" in world.panes("#{window_name}")
    assert "[red]x" in world.run("start", "--reconcile", cwd=lab, env=env).stdout
    assert not list(world.folder.rglob("hit"))


def test_many_projects_take_several_batches(world):
    names = [f"{'long-' * 15}{number}" for number in range(30)]
    for name in names:
        write(world.folder / name / ".git/HEAD", "ref: refs/heads/main\n")
    settings = scripted() | {
        "harnesses": {"scripted": {"command": [str(Path(__file__).parents[1] / "support/instant")]}}
    }
    assert reconcile(world, world.lab(*names, settings=settings))[0]["status"] == "ready"
    assert len(set(world.panes("#{@overseer_root}"))) == 30


def test_the_foreground_agent_is_this_terminals_process_and_the_only_one(world):
    lab = world.lab("api", settings={"profiles": {"overseer-default": {"harness": "clerk"}}})
    assert "needs a terminal" in world.run("start", cwd=lab, code=1).stderr
    screen = await_screen(in_terminal(world, "start", cwd=lab), "ready: 1 of 1 project ready")
    assert "It is not a model" in screen
    run = runs.latest(lab)
    assert "overseer.clerk" in psutil.Process(run.process.pid).cmdline()
    assert "already running" in await_screen(in_terminal(world, "start", cwd=lab), "exit 1")
    report = world.json("start", "--scope", "lab", cwd=lab)
    assert (report["overseer"]["status"], report["pane"], world.panes()) == ("reused", None, ["api overseer-api"])


def test_a_terminal_shows_who_is_awaited(world):
    lab = world.lab("api", "slow", settings=scripted())
    set_mode(world, "slow", "dialog")
    terminal = in_terminal(world, "start", "--reconcile", cwd=lab)
    await_screen(terminal, "1 of 2 answered. Awaiting the first turn of slow")
    set_mode(world, "slow", "")
    assert "ready: 2 of 2 projects ready" in await_screen(terminal, "exit 0")


def test_wrong_usage_is_status_2_and_one_json_document(world):
    report = world.json("start", "--scope", "galaxy", cwd=world.folder, code=2)
    assert "galaxy" in report["message"]
    assert world.files_at_home() == [".ace/overseer/config.yml", ".gitconfig"]
