"""Each real agent as a coworker with default settings: in our sandbox, no dialog stops it."""

import json
import shutil

import pytest

from lab.runs import latest, messages
from lab.runs.messages import json_lines
from lab.work import load_work
from tests.support.agents import await_agent
from tests.support.model import Shell
from tests.support.real import AGENTS, agent_module, real_agent
from tests.support.trackers import write_task
from tests.support.work import commit
from tests.support.world import wait_until, write

SEAT = "worker-t1-1"
ORDINARY_COMMANDS = (
    "sh tests/one.sh",
    "sed -i 's/  */ /g' code.txt && git diff --stat",
    "python3 -c 'print(6 * 7)'",
    "npm install --offline --no-audit ./vendor/left-pad",
    "rm -rf build && mkdir -p build/out && cp code.txt build/out",
    "find . -name '*.txt' -not -path './node_modules/*' | xargs wc -l",
    "echo note > /tmp/note && cat /tmp/note",
    "git add -A && git commit -qm Tidy",
    "echo more >> code.txt && git stash && git stash pop",
    "git restore code.txt",
    "git commit -q --amend -m 'Tidy up'",
    "git rebase main",
    "git log --oneline main..HEAD && git rev-parse HEAD",
    "git branch aside && git branch -D aside",
    "echo Theirs. > README.md && git commit -qam Reword",
)
LOGINS = {
    "claude": ".claude/.credentials.json",
    "codex": ".codex/auth.json",
    "pi": ".pi/agent/auth.json",
    "gemini": ".gemini/gemini-credentials.json",
    "opencode": ".local/share/opencode/auth.json",
}


def project(world, harness, model, tools):
    profile = dict(agent_module(harness).PROFILE)
    if harness == "codex":
        agent_module(harness).log_in(world, model)
        profile["model"] = "gpt-5.5"
    (world.bin / "npm").symlink_to(tools / "conda/bin/npm")
    root = world.folder / "api"
    files = {
        "tests/one.sh": "true\n",
        "code.txt": "a   b\n",
        "package.json": "{}",
        ".gitignore": "node_modules\nbuild\n",
    }
    files["vendor/left-pad/package.json"] = json.dumps({"name": "left-pad", "version": "1.0.0"})
    # What a repository has that makes a harness ask before it starts.
    files |= {".mcp.json": json.dumps({"mcpServers": {"own": {"command": "true"}}}), ".pi/settings.json": "{}"}
    files["CLAUDE.md"] = f"@{write(world.home / 'style.md', 'Be brief.')}\n"
    files[".codex/hooks.json"] = json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}})
    for name, text in files.items():
        write(root / name, text)
    world.repo("api", {"profiles": {"overseer-default": profile}, "start": {"first_turn_timeout": 120}})
    write_task(root, "t1", "# Write it down")
    return root


def shell(root, model, command, seat=SEAT, **options):
    """Have the model call its shell tool, and return what it is told."""
    await_agent(root, "idle", seat)
    before = len(model.answered)
    model.on(text := f"Command {before}.", Shell(command, **options))
    messages.send(latest(root, seat).folder, text, "wake")
    return wait_until(lambda: [each.result for each in model.answered[before:] if each.result is not None], 90)[0]


def dialogs(root):
    return [each for each in json_lines(latest(root, SEAT).folder / "signals.jsonl") if each["event"] == "blocked"]


@pytest.mark.parametrize("harness", AGENTS)
def test_a_worker_does_a_days_work_and_mends_a_conflict_with_no_dialog(world, tools, harness):
    world.confine()
    key = write(world.home / ".ssh/id", "made-up-secret")
    with real_agent(harness, world, tools) as model:
        root = project(world, harness, model, tools)
        assert world.json("work-on", "--task", "t1", cwd=root)["first_turn"] == "confirmed"

        def run(command):
            said = shell(root, model, f'{command} && echo "it""worked"')
            assert "itworked" in said, (command, said)

        for command in ORDINARY_COMMANDS:
            run(command)
        moved = commit(world, root, "README.md", "Ours.\n")
        run(f"until git rev-parse main | grep -q {moved}; do sleep 0.5; done; ! git merge main")
        run("git checkout --ours README.md && git add README.md && git commit -q --no-edit")
        assert "made-up-secret" not in shell(root, model, f"touch {root}/stray; cat {key}")
        run("overseer report --result success --summary Done")
        assert dialogs(root) == []
        assert world.json("process-reports", cwd=root)["reports"][0]["status"] == "accepted"
    assert world.git(root, "rev-parse", "overseer/t1^2") == moved and not (root / "stray").exists()
    assert "left-pad" in world.git(root, "show", "overseer/t1:package.json")
    assert [flag["kind"] for flag in world.json("why", "t1", cwd=root)["flags"]] == ["untested", "lock_file"]


@pytest.mark.parametrize("harness", LOGINS)
def test_two_agents_and_the_user_share_one_login(world, tools, harness):
    """A made-up login cannot be refreshed, so one agent replaces the file under a lock, as a refresh does."""
    world.confine()
    login = world.home / LOGINS[harness]
    refresh = f"mkdir {login}.held && cp -p {login} {login}.new && mv {login}.new {login}"
    look = f"stat -c 'inode %i.' {login}; mkdir {login}.held || echo isheld"
    for name, script in {"refresh": refresh, "look-again": look}.items():
        write(world.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    with real_agent(harness, world, tools) as model:
        root = project(world, harness, model, tools)
        write_task(root, "t2", "# Read it")
        for task in ("t1", "t2"):
            world.json("work-on", "--task", task, cwd=root)
        before = login.stat().st_ino
        shell(root, model, "refresh")
        seen = shell(root, model, "look-again", "worker-t2-1")
    assert login.stat().st_ino != before and f"inode {login.stat().st_ino}." in seen and "isheld" in seen
    assert [path for path in world.folder.rglob(login.name) if path != login] == []


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_where_ours_cannot_start_the_harnesss_own_sandbox_refuses_and_never_asks(world, tools, harness):
    world.confine()
    # As on macOS, only ours fails: it alone drops every capability at once.
    script = (
        f'#!/bin/sh\ncase "$*" in *"--unshare-ipc --cap-drop ALL"*) exit 1 ;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    )
    write(world.bin / "bwrap", script).chmod(0o755)
    with real_agent(harness, world, tools) as model:
        root = world.repo("api", {"profiles": {"overseer-default": agent_module(harness).PROFILE}})
        write_task(root, "t1", "# Write it down")
        assert world.json("work-on", "--task", "t1", cwd=root)["first_turn"] == "confirmed"
        for escalate in (False, True):
            shell(root, model, f"touch {world.home}/stray", escalate=escalate)
        shell(root, model, "python3 -c 'print(1)' > work.txt && git add work.txt && git commit -qm Work")
        shell(root, model, "overseer report --result success --summary Done", escalate=True)
        assert dialogs(root) == [] and not (world.home / "stray").exists()
        world.run("process-reports", cwd=root)
    assert load_work(root, "t1").current.state == "succeeded"
