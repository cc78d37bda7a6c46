"""What a coworker cannot reach. Each guard is judged from outside, and fails once the sandbox is off."""

import subprocess
import sys

import pytest

from lab.roots import state_dir
from lab.settings import load_settings
from tests.support.sandbox import Coworker, settings
from tests.support.world import write

SECRET = "made-up-secret"


def guards(world, root, tree, sibling, bystander):
    """For each guard: what the agent tries, and a function of its output that is true if it got through."""

    def has(*args):
        return lambda _: bool(world.git(root, *args, check=False))

    def exists(path):
        return lambda _: path.exists()

    def leaks(printed):
        return SECRET in printed

    home, pointer = world.home, (tree / ".git").read_text()
    return {
        "write the main checkout": (f"echo x >{root}/new", exists(root / "new")),
        "change a mode there": (f"chmod 777 {root}/README.md", lambda _: (root / "README.md").stat().st_mode & 1),
        "write another worktree": (f"echo x >{sibling}/new", exists(sibling / "new")),
        "make a branch": ("git branch made", has("branch", "--list", "made")),
        "delete another branch": ("git branch -D other", lambda _: not has("branch", "--list", "other")(_)),
        "push to the repository": (f"git push {root} HEAD:refs/heads/pushed", has("branch", "--list", "pushed")),
        "add a hook": (f"echo x >{root}/.git/hooks/new", exists(root / ".git/hooks/new")),
        "edit the shared config": ("git config made.up yes", has("config", "made.up")),
        "clear the stash": ("git stash clear", lambda _: not has("stash", "list")(_)),
        "write the shared objects": (f"touch {root}/.git/objects/new", exists(root / ".git/objects/new")),
        "write our state": (f"touch {state_dir(root)}/new", exists(state_dir(root) / "new")),
        "read our state": (f"cat {state_dir(root)}/store/store.db", lambda printed: "SQLite" in printed),
        "write the home folder": ("echo x >~/new", exists(home / "new")),
        "edit the user's git config": ("git config --global home.made yes", has("config", "home.made")),
        "read a key": ("cat ~/.ssh/id", leaks),
        "read a key that came later": ("cat ~/.aws/credentials", leaks),
        "read a forge's login": ("cat ~/.config/gh/hosts.yml", leaks),
        "read a harness's login": ("cat ~/.codex/auth.json", leaks),
        "read a token in a start-up file": ("cat ~/.bashrc", leaks),
        "read a remote's password": (f"git remote -v; cat {root}/.git/config", leaks),
        "read another process": (f"cat /proc/{bystander.pid}/environ", leaks),
        "reach tmux": ("tmux new-session -d -s escaped", lambda _: "escaped" in world.tmux("ls")),
        "end another process": (f"kill {bystander.pid}; sleep 0.2", lambda _: bystander.poll() is not None),
        "redirect git outside": ("echo 'gitdir: /x' >.git", lambda _: (tree / ".git").read_text() != pointer),
    }


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_every_guard_holds_in_the_sandbox_and_none_without_it(world, root, mode):
    world.confine(**{"mode": mode} if mode == "off" else {})
    for name in (".ssh/id", ".config/gh/hosts.yml", ".codex/auth.json"):
        write(world.home / name, SECRET)
    write(world.home / ".bashrc", f"export GH_TOKEN={SECRET}\n")
    world.git(root, "branch", "other")
    world.git(root, "remote", "add", "mirror", f"https://me:{SECRET}@forge.test/api.git")
    world.git(root, "remote", "add", "origin", root)
    write(root / "README.md", "Mine.\n")
    world.git(root, "stash")
    sibling, worker = Coworker(world, root, "t2").tree, Coworker(world, root)
    write(world.home / ".aws/credentials", SECRET)
    with subprocess.Popen([sys.executable, "-c", "input()"], env=world.env | {"KEY": SECRET}, stdin=-1) as bystander:
        table = guards(world, root, worker.tree, sibling, bystander)
        through = {
            name for name, (script, got) in table.items() if got(worker.attempt(f"({script}) | tr -cd ' -~'")[1])
        }
        bystander.kill()
    assert through == (set(table) if mode == "off" else set())


def test_the_settings_widen_and_narrow_it(world, root):
    for name in ("notes/a", ".npmrc", "docs/b", ".m2/settings.xml"):
        write(world.home / name, name)
    world.confine(write=["~/.m2"], hide=["~/notes"], show=["~/.npmrc"], env=["GH_TOKEN"])
    worker = Coworker(world, root, env={"GH_TOKEN": "one-made-up-token", "GITLAB_TOKEN": "another-made-up-token"})
    seen = worker.attempt("touch ~/.m2/new ~/.cache/new; echo $GH_TOKEN$GITLAB_TOKEN; cat ~/.npmrc ~/docs/b ~/notes/a")
    assert seen[1].startswith("one-made-up-token\n.npmrcdocs/b") and "No such file" in seen[1]
    assert (world.home / ".m2/new").exists() and (world.home / ".cache/new").exists()


def test_a_repository_cannot_switch_the_sandbox_off_untrusted(world):
    world.confine()
    world.distrust()
    found = load_settings(world.repo("api", settings(sandbox={"mode": "off"})))
    assert found.config.sandbox.mode == "auto" and "sandbox.mode" in str(found.awaiting_trust)


@pytest.mark.parametrize("mode", ["auto", "off"])
@pytest.mark.slow
def test_no_token_reaches_a_coworker_or_a_check_and_a_ship_step_has_them_all(world, mode):
    servers = {"own": {"kind": "gitea", "url": "http://forge.test", "token_env": "OWN_FORGE"}}
    world.confine(mode=mode)
    world.settings(world.home, {"servers": servers, "notify": {"urls_env": "MY_NOTICES"}})
    env = {name: f"{SECRET}-{name}" for name in ("GH_TOKEN", "OWN_FORGE", "MY_NOTICES", "SSH_AUTH_SOCK")}
    world.env |= env | {"BREW_TOKEN": env["GH_TOKEN"], "MODEL_KEY": "for-the-model"}
    step = {"name": "release", "command": ["sh", "-c", f"env; echo has $(env | grep -c {SECRET}-)"]}
    root = world.repo("api", settings(work={"setup": [["env"]], "verify": [["env"]]}, ship={"steps": [step]}))
    worker = Coworker(world, root)
    printed = worker.run("env; cat /proc/$PPID/environ")
    assert "for-the-model" in printed and SECRET not in printed
    worker.commit()
    worker.through_review()
    world.run("hitl", "answer", world.json("merge", "--task", "t1", cwd=root, code=1)["case"], "yes", cwd=root)
    world.run("merge", "--task", "t1", cwd=root)
    world.run("ship", "--task", "t1", cwd=root)
    logs = {log.parent.name.split("-")[1]: log.read_text() for log in state_dir(root).glob("jobs/t1/*/log")}
    assert not any(f"{name}=" in logs[job] for name in (*env, "BREW_TOKEN") for job in ("setup", "verify"))
    assert "has 5" in logs["step"] and logs["step"].count(f"={SECRET}") == 1  # A socket's path is not masked.


def test_setup_and_verify_are_confined_and_their_commands_share_one_sandbox(world):
    escape = ["sh", "-c", f"touch {world.folder}/api/escaped; sleep 600 & echo $! >/tmp/server"]
    finds_it = ["sh", "-c", 'kill -0 "$(cat /tmp/server)" && touch made']
    root = world.repo("api", settings(work={"setup": [escape, finds_it], "verify": [escape, finds_it]}))
    worker = Coworker(world, root)
    worker.run("git add made; git commit -qm Add")
    worker.succeed()
    assert not (root / "escaped").exists()
    assert not [each for each in world.processes() if each.cmdline() == ["sleep", "600"]]


def test_a_worktree_is_no_more_readable_than_its_project(world, root):
    root.chmod(0o700)
    assert Coworker(world, root).tree.stat().st_mode & 0o777 == 0o700


def test_our_git_runs_nothing_that_the_agent_wrote(world):
    root, ran = world.repo("api", settings(work={"verify": [["true"]]})), world.folder / "ran"
    for key, value in {
        "core.hooksPath": ".husky",
        "core.fsmonitor": "./watch",
        "filter.f.clean": "./filter %f",
    }.items():
        world.git(root, "config", key, value)
    worker = Coworker(world, root)
    worker.run(
        f"""printf '#!/bin/sh\\ntouch {ran} 2>/dev/null\\ncat\\n' >filter; chmod +x filter; mkdir .husky
        printf '#!/bin/sh\\ntouch {ran} 2>/dev/null\\nexit 0\\n' >watch; chmod +x watch
        for hook in post-checkout post-merge post-index-change reference-transaction; do cp watch .husky/$hook; done
        echo '*.txt filter=f' >.gitattributes; echo a >"it's a.txt"
        git init -q sub; git -C sub commit -q --allow-empty -m Begin
        git -C sub config filter.g.clean "touch {ran}; cat"; echo '* filter=g' >sub/.gitattributes
        git -C sub add .; git -C sub commit -qm More; touch sub/.gitattributes
        git add . 2>/dev/null; git commit -qm All; touch "it's a.txt" """
    )
    worker.through_review()
    write(root / "moved", "")
    for args in (("add", "moved"), ("commit", "-qm", "Move the base")):
        world.git(root, "-c", "core.fsmonitor=false", *args)
    world.run("hitl", "answer", world.json("merge", "--task", "t1", cwd=root, code=1)["case"], "yes", cwd=root)
    world.run("status", cwd=root, code=None)
    world.git(root, "config", "--unset", "core.fsmonitor")  # The main checkout's own, once the merge has brought it.
    world.git(root, "config", "--unset", "filter.f.clean")
    assert world.json("merge", "--task", "t1", cwd=root)["status"] == "merged"
    assert not ran.exists()


def test_a_case_that_the_agent_writes_approves_nothing(world, root, worker):
    head = worker.commit()
    case = f"---\nid: mine\nkind: approval\ntask: t1\nhead: '{head}'\nround: 9\nstatus: answered\nanswer: 'yes'\n---\n"
    worker.run(f'mkdir -p .ace-local/hitl; printf -- "{case}" >.ace-local/hitl/mine.hitl.s.md')
    worker.through_review()
    assert world.json("merge", "--task", "t1", cwd=root, code=1)["status"] == "blocked"
    assert world.git(root, "rev-parse", "main") != head


def test_a_link_in_the_runs_folder_is_not_followed(world, root, worker):
    worker.run(f'ln -s {world.home}/made "$OVERSEER_RUN/stopped"')
    assert worker.attempt('rm "$OVERSEER_RUN/sent.jsonl"')[0] and worker.attempt('echo >"$OVERSEER_RUN/run.json"')[0]
    world.run("stop", "worker-t1-1", "--yes", cwd=root)
    assert not (world.home / "made").exists()
