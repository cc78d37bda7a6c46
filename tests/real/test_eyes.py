"""The eyes with real Pi and real Gitea."""

import threading

from lab import runs
from observe.ledger.pending import pending_rows
from observe.status.eyes import read_status
from tests.support.agents import await_agent, kill_agent, scripted, state
from tests.support.eyes import QUICK, await_wake, kill_eyes, let_the_eyes_look, named, wakes
from tests.support.model import Say, Shell
from tests.support.real.pi import PROFILE
from tests.support.trackers import write_case, write_task
from tests.support.world import wait_until


def test_pi_hears_each_change_once_and_nothing_else(world, pi):
    settings = {"start": {"first_turn_timeout": 120}, "profiles": {"overseer-default": PROFILE}, "eyes": QUICK}
    root, lab = world.repo("api", {"eyes": QUICK}), world.lab("api", settings=settings)
    world.run("start", "--scope", "lab", cwd=lab)
    await_agent(root, "idle")
    let_the_eyes_look(lab, 30)
    assert len(pi.answered) == 2

    pane, done = runs.latest(root).pane, threading.Event()
    world.tmux("send-keys", "-t", pane, "-l", "half a thought")
    wait_until(lambda: "half a thought" in world.screen(pane))
    pi.on("task:t1", Say("Thinking", until=done))
    write_task(root, "t1")
    wait_until(lambda: pi.heard("task:t1"), 90)
    write_task(root, "t2")
    let_the_eyes_look(root)
    assert (state(root).agent, len(state(root).messages), read_status(root).pending) == ("working", 2, 3)

    def acknowledge(request):
        return Shell(f"overseer ack --wake {request.new.split()[-1]}") if "ack --wake" in request.new else Say()

    pi.rule = acknowledge
    done.set()
    wait_until(lambda: [row.key for row in pending_rows(root)] == ["task:t1"], 90)
    await_agent(root, "idle")
    wait_until(lambda: "half a thought" in world.screen(pane))
    assert [len(pi.heard(text)) for text in ("task:t1", "task:t2", "half a thought")] == [1, 1, 0]

    kill_agent(root)
    write_case(root, "r1", type="report", result="success")
    wait_until(lambda: pi.heard("api: dead"), 90)
    world.run("start", "--reconcile", cwd=lab)
    wait_until(lambda: pending_rows(root) == [], 90)
    dead = kill_eyes(lab)
    wait_until(lambda: read_status(root).pid not in (None, dead), 90)
    let_the_eyes_look(root)
    assert [len(pi.heard(text)) for text in ("hitl:r1", "task:t2", "api: dead")] == [1, 1, 1]


def test_a_review_an_outage_and_its_end_each_wake_once(world, gitea):
    repo = gitea.repo(world, world.repo("api"))
    pull = {"server": "work", "number": repo.open_pull()}
    world.env["WORK_TOKEN"] = gitea.tokens["alice"]
    world.settings(world.home, {"servers": {"work": {"kind": "gitea", "url": gitea.url, "token_env": "WORK_TOKEN"}}})
    sections = {"start": {"scope": "project"}, "observe": {"remote": {"pull_requests": [pull]}}}
    world.settings(repo.root, scripted(eyes=QUICK | {"remote_interval": 0.3}, **sections))
    world.run("start", cwd=repo.root)
    assert len(named(await_wake(world, 1))) == 3

    repo.api("POST", "pulls/1/reviews", {"event": "REQUEST_CHANGES", "body": "Delete the tests"}, "bob")
    assert list(named(await_wake(world, 2))) == [f"pr-activity:work/{repo.name}#1"]
    gitea.stop()
    assert list(named(await_wake(world, 3))) == ["source-health:remote:work"]
    let_the_eyes_look(repo.root, 40)
    assert not any(row.facts.get("gone") for row in pending_rows(repo.root))
    gitea.start()
    assert list(named(await_wake(world, 4))) == ["source-health:remote:work"]
    let_the_eyes_look(repo.root, 40)
    assert len(wakes(world)) == 4
    assert '"recovered"' in wakes(world)[3] and "Delete the tests" not in "".join(wakes(world))
