import os
import shutil

import pytest

from lab.harnesses import pi
from lab.roots import TOPOLOGY_FILE, state_dir
from overseer.doctor import examine
from tests.support.agents import await_agent, kill_agent, scripted
from tests.support.loopback import Response, serve
from tests.support.world import write

PI = {"profiles": {"overseer-default": {"harness": "pi"}}}
VERIFIED = {"work": {"verify": [["git", "diff", "--check"]]}}


@pytest.fixture(autouse=True)
def verified(world):
    world.settings(world.home, VERIFIED)


def faults(root):
    found = [each for each in examine(root) if each.status != "ok"]
    assert all(each.remedy for each in found)
    return {(each.check, each.subject): f"{each.status}: {each.message} {each.remedy}" for each in found}


def install(world, name, script):
    (world.bin / name).unlink(missing_ok=True)
    write(world.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_a_sound_lab_is_ready_and_is_left_untouched(world):
    lab = world.lab("api", settings=PI)
    install(world, "pi", f"echo {pi.TESTED}")
    before = set(world.folder.rglob("*"))
    report = world.json("doctor", cwd=lab)
    assert (report["status"], report["message"]) == ("ready", "0 errors and 0 warnings.")
    assert {each["check"] for each in report["findings"]} >= {"tmux", "git", "harness", "settings", "guide", "state"}
    assert not [path for path in set(world.folder.rglob("*")) - before if not path.name.startswith("tmux-")]


def test_a_roles_profile_program_and_worktrees_are_checked_too(world):
    install(world, "pi", f"echo {pi.TESTED}")
    root = world.repo("api", PI | {"start": {"scope": "project"}})
    write(root / ".pi/settings.json", "{}")
    write(world.home / ".pi/agent/trust.json", f'{{"{root}": true}}')
    assert faults(root) == {}
    world.confine(mode="off")
    only = faults(root)["trust", "api"]
    assert f"worktree in {root}.worktrees. Set `trust_worktrees: true` in the profile 'overseer-default'" in only

    profiles = {"overseer-default": {"harness": "pi", "trust_worktrees": True}, "strong": {"harness": "codex"}}
    settings = {"start": {"scope": "project"}, "profiles": profiles}
    world.settings(root, settings)
    assert list(faults(root)) == [("sandbox", "")]

    world.settings(root, settings | {"roles": {"reviewer": {"profile": "strong", "critical_profile": "stronk"}}})
    found = faults(root)
    assert "error: " in found["harness", "codex"] and "codex will stop" in found["trust", "api"]
    assert found["settings", "api"].startswith("error") and "unknown profile 'stronk'" in found["settings", "api"]


def test_one_fault_hides_no_other(world):
    lab = world.lab("api", "web", "gone", "docs", settings=PI)
    install(world, "tmux", "echo tmux 3.0a")
    install(world, "pi", "echo 0.1.0")
    shutil.rmtree(world.folder / "gone")
    world.settings(world.folder / "web", "start:\n  profil: x\n")
    world.settings(world.folder / "docs", {"start": {"instructions": "missing.md"}})
    write(world.folder / "api/.pi/settings.json", "{}")
    world.settings(world.home, {"eye": {}} | VERIFIED)
    found = faults(lab)
    assert found.pop(("tmux", "")).startswith("error: tmux 3.0a is too old")
    assert f"is 0.1.0; Overseer was tested with {pi.TESTED}" in found.pop(("harness", "pi"))
    assert "config.yml:2: unknown key 'profil'" in found.pop(("settings", "web"))
    assert "there is no folder" in found.pop(("settings", "gone"))
    assert "cannot read the guide" in found.pop(("settings", "docs"))
    assert "Did you mean 'eyes'?" in found.pop(("settings", "(lab)"))
    assert "pi will stop to ask" in found.pop(("trust", "api"))
    assert not found
    assert "blocked: 4 errors and 3 warnings." in world.run("doctor", cwd=lab, code=1).stdout


@pytest.mark.parametrize("script, words", [(None, "was not found"), ("echo no node >&2; exit 127", "127: no node")])
def test_a_harness_that_cannot_run_is_an_error(world, script, words):
    (world.bin / "bwrap").symlink_to(shutil.which("bwrap"))
    os.environ["PATH"] = str(world.bin)
    if script:
        install(world, "pi", script)
    (finding,) = faults(world.lab("api", settings=PI)).values()
    assert finding.startswith("error") and words in finding


def test_stale_state_is_named(world):
    ids = ("dead", "changed", "deleted", "damaged", "well")
    lab = world.lab(*ids, "unlisted", settings=scripted())
    world.run("start", "--reconcile", cwd=lab)
    for name in ids:
        await_agent(world.folder / name, "idle")
    kill_agent(world.folder / "dead")
    world.settings(world.folder / "changed", scripted("--other"))
    shutil.rmtree(state_dir(world.folder / "deleted"))
    next(state_dir(world.folder / "damaged").rglob("run.json")).write_text("{")
    world.lab(*ids)
    found = {subject: words for (_, subject), words in faults(lab).items()}
    assert "overseer start --reconcile" in found.pop("dead")
    assert "overseer start --restart changed" in found.pop("changed")
    assert "run folder was deleted" in found.pop("deleted")
    assert "this record is damaged" in found.pop("damaged")
    assert "overseer stop unlisted" in found.pop("unlisted")
    assert not found


def test_an_agent_that_nothing_will_wake_is_named(world):
    root = world.repo("api", scripted(start={"scope": "project"}, eyes={"enabled": True}))
    assert not faults(root)
    world.run("start", cwd=root)
    world.run("eyes", "start", cwd=root)
    assert not faults(root)
    world.run("eyes", "stop", cwd=root)
    assert "overseer eyes start" in faults(root)["eyes", "api"]


def test_a_token_that_is_refused_or_missing_is_named_and_never_shown(world):
    lab = world.lab("api", settings=scripted())
    watched = [{"server": "work", "repo": "team/api", "number": 1}]
    world.settings(world.folder / "api", {"observe": {"remote": {"pull_requests": watched}}})
    os.environ["WORK_TOKEN"] = "hunter2-hunter2"
    with serve(lambda request: Response({"message": "hunter2-hunter2 is wrong"}, 401)) as url:
        servers = {
            name: {"kind": "gitea", "url": url, "token_env": f"{name.upper()}_TOKEN"} for name in ("work", "old")
        }
        world.settings(world.home, {"servers": servers})
        found = faults(lab)
    refused = found["forge", "api: work"]
    assert refused.startswith("error") and "refuses the token from WORK_TOKEN" in refused and "hunter2" not in refused
    assert found["forge", "old"].startswith("warning: OLD_TOKEN is not set")


def test_a_folder_that_is_not_set_up_and_a_broken_list_are_told_apart(world):
    world.settings(world.home, scripted())
    assert "overseer init" in faults(world.repo("api"))["settings", "api"]
    lab = world.lab()
    write(lab / TOPOLOGY_FILE, "topology: [")
    assert "not valid YAML" in faults(lab)["settings", "(lab)"]


@pytest.mark.parametrize(
    "files, asks",
    [
        ({}, False),
        ({"home/.agents/skills/x": ""}, False),
        ({"home/code/.agents/skills/x": ""}, True),
        ({"home/code/api/.pi/SYSTEM.md": ""}, True),
        ({"home/code/api/.pi/SYSTEM.md": "", "home/.pi/agent/trust.json": '\ufeff{"/": false}'}, False),
        (
            {"home/code/api/.pi/SYSTEM.md": "", "home/.pi/agent/settings.json": '{"defaultProjectTrust": "never"}'},
            False,
        ),
        ({"home/code/api/.pi/SYSTEM.md": "", "home/.pi/agent/trust.json": "["}, None),
    ],
)
def test_pis_trust_dialog_is_foreseen(world, files, asks):
    for name, text in files.items():
        write(world.folder / name, text)
    assert pi.will_ask_trust(world.home / "code/api", world.env) is asks
