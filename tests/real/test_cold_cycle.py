"""One goal, from a cold start to a finished record, on the installed wheel with real tmux, Pi and Gitea.

The test acts only as the Captain and as the approver. A scripted model stands in for each agent's reading of its guide.
"""

import hashlib
import json
import os
import re
import shlex

import pytest

from tests.support.hosts import lab_with
from tests.support.model import Say, Shell
from tests.support.real import real_agent
from tests.support.real.pi import PROFILE
from tests.support.sshd import running_box
from tests.support.world import wait_until, write

GOAL = "Make api greet people"
SECRET = f"otp-{os.urandom(8).hex()}"
DIGEST = hashlib.sha1(f"blob {len(SECRET)}\0{SECRET}".encode()).hexdigest()
PATIENCE = 240
REPORT = "overseer report --result success --summary"
SCRIPTS = {
    "release": f"""echo "publishing with $OTP"
        test "$(printf %s "$OTP" | git hash-object --stdin)" = {DIGEST}
        git archive -o "$TEST_WORLD/release.tar" HEAD""",
    "install": 'tar -xf "$TEST_WORLD/release.tar" -C "$TEST_WORLD/prefix"',
    "accept": 'test "$(sh "$TEST_WORLD/prefix/greet")" = Ahoy',
}


@pytest.fixture(params=["local", "remote"])
def machine(request, world, pi, tools, installed):
    """The world that has the project `api`, its Pi's model, and the sshd that leads there, if it is not the lab's."""
    if request.param == "local":
        yield world, pi, None
        return
    with running_box(world, installed) as box, real_agent("pi", box.world, tools) as model:
        yield box.world, model, box


def as_overseer(request):
    """What the guide `overseer/start` says."""
    if "ack --wake" in request.new:
        return "overseer observe --brief --pending"
    if GOAL in request.new:
        return f"overseer task create '{GOAL}' --text 'Ask which word.' --format json"
    if '"overseer.brief/v1"' in (request.result or ""):
        commands = filter(None, map(remedy, json.loads(request.result)["rows"]))
        return "; ".join([*commands, re.search(r"`(overseer ack --wake \S+)`", request.users[-1])[1]])
    created = re.match(r'{"id": "([^"]+)"', request.result or "")
    return created and f"overseer run {created[1]}"


def remedy(row):
    kind, _, name = row["key"].partition(":")
    if kind == "hitl":
        return f"overseer hitl suggest {name} Hello"
    return "overseer report --to lab --summary Shipped" if kind == "autopilot" else None


def as_coworker_or_lab(request):
    ack = re.search(r"`(overseer ack --wake \S+)`", request.new)
    if "# Worker" in request.system and GOAL in request.new:
        return "overseer hitl ask 'Which word?' --kind decision"
    if "# Worker" in request.system and (answer := re.search(r'answer: "(\w+)"', request.new)):
        work = f'echo "echo {answer[1]}" > greet && git add greet && git commit -qm Greet'
        return f"{work} && {REPORT} 'Added greet.'"
    if "# Reviewer" in request.system and GOAL in request.new:
        return f"sh greet && {REPORT} 'It greets.'"
    if "# Lab overseer" in request.system and GOAL in request.new:
        return f"overseer send api '{GOAL}'"
    return ack and ack[1]


def play(request):
    command = (as_overseer if "# Project overseer" in request.system else as_coworker_or_lab)(request)
    print(f"{request.new or request.result}\n=> {command}\n")  # The story of a failure.
    return Shell(command) if command else Say()


@pytest.mark.timeout(900)
def test_the_cold_cycle(world, pi, gitea, installed, machine):
    site, model, box = machine
    machines = {world, site}
    api, web = site.repo("api"), world.folder / "web"
    lab = lab_with(world, {"box": [api]}, ["web"]) if box else world.lab("api", "web")
    steps = [{"name": name, "command": [f"./{name}"]} for name in SCRIPTS]
    steps[0]["secret"] = "OTP"
    for name, script in SCRIPTS.items():
        write(api / name, f'#!/bin/sh -e\necho {name} >> "$TEST_WORLD/ran"\n{script}\n').chmod(0o755)
    shipping = {"server": "work", "approval": "forge", "steps": steps}
    site.settings(api, {"work": {"verify": [["sh", "greet"]]}, "ship": shipping})
    site.git(api, "add", ".")
    site.git(api, "commit", "-qm", "Add the release scripts")
    repo = gitea.repo(site, api)
    user = {"servers": {"work": {"kind": "gitea", "url": gitea.url, "token_env": "WORK_TOKEN"}}}
    user |= {"profiles": {"overseer-default": PROFILE}, "start": {"first_turn_timeout": 200}}
    user["eyes"] = {"interval": 2, "remote_interval": 1}
    site.settings(site.home, user)
    site.env["WORK_TOKEN"] = gitea.tokens["alice"]
    pi.rule = model.rule = play
    if box:
        world.settings(world.home, user | {"hosts": {"box": box.entry}})
        box.stop()
        box.start()  # With the token in its logins' environment.

    def need(kind):
        def needs():
            return [each for each in world.json("status", cwd=lab, code=None)["needs"] if each["kind"] == kind]

        return wait_until(needs, PATIENCE, 1)[0]

    def state(root):
        rows = {row["key"]: row["revision"] for row in world.json("observe", cwd=root)["rows"]}
        return rows, world.git(root, "status", "--short"), world.git(root, "for-each-ref")

    def ran():
        return (site.folder / "ran").read_text().split()

    def posts():
        return [repo.api("GET", path) for path in ("pulls?state=all", "issues/1/comments", "pulls/1/reviews")]

    started = world.json("start", "--scope", "lab", cwd=lab)
    assert (started["status"], started["count"]) == ("ready", 2)
    untouched = state(web)
    world.run("send", ".", GOAL, cwd=lab)

    question = need("question")["subject"]
    wait_until(lambda: "with a suggestion" in need("question")["summary"], PATIENCE)
    world.run("hitl", "answer", question, "Ahoy", cwd=lab)
    (task,) = (row["facts"]["id"] for row in site.json("observe", cwd=api)["rows"] if row["key"].startswith("task:"))

    (pull,) = wait_until(lambda: repo.api("GET", "pulls"), PATIENCE, 0.5)
    (verdict,) = wait_until(lambda: repo.api("GET", "pulls/1/reviews"), PATIENCE, 0.5)
    head = pull["head"]["sha"]
    assert pull["draft"] and "sh greet" in pull["body"] and verdict["commit_id"] == head
    assert world.json("gate", "--task", task, cwd=lab, code=1)["status"] == "blocked"
    repo.api("POST", "pulls/1/reviews", {"commit_id": head, "event": "APPROVED", "body": "Good"}, "bob")

    world.run("hitl", "answer", need("secret")["subject"], cwd=lab, input=f"{SECRET}\n")
    failed = need("step_failed")
    assert "The step install failed" in failed["summary"]
    assert world.json("task", "show", task, cwd=lab)["status"] == "in-progress"
    assert world.json("record", "--task", task, cwd=lab, code=1)["status"] == "partial"
    assert not (api / ".ace-local/overseer/records").exists() and ran() == ["release", "install"]
    posted = posts()

    (site.folder / "prefix").mkdir()
    world.run(*shlex.split(failed["command"])[1:], cwd=failed["cwd"])
    wait_until(lambda: "Shipped" in world.run("observe", cwd=lab).stdout, PATIENCE, 1)
    wait_until(lambda: f"overseer/{task}" not in site.git(api, "branch"), PATIENCE, 0.5)
    assert world.json("task", "show", task, cwd=lab)["status"] == "done"
    record = world.json("record", "--task", task, cwd=lab)
    assert [(each["role"], each["state"], each["head"]) for each in record["assignments"]] == [
        ("worker", "succeeded", head),
        ("reviewer", "succeeded", head),
    ]
    assert [(each["suggestion"], each["answer"], each["secret"]) for each in record["cases"]] == [
        ("Hello", "Ahoy", None),
        (None, None, "OTP"),
    ]
    assert (record["pull_request"]["number"], record["head"], record["approval"]["by"]) == (1, head, "bob")
    assert record["checks"][0]["status"] == record["review"]["status"] == "met"
    assert (record["merge"]["commit"], record["merge"]["by_hand"]) == (posted[0][0]["merge_commit_sha"], False)
    assert [each["status"] for each in record["steps"]] == ["passed", "failed", "passed", "passed"]

    wait_until(lambda: site.json("eyes", "status", cwd=api)["pending"] == 0, PATIENCE, 1)
    wakes = [each.new for each in model.answered if "# Project overseer" in each.system and "ack --wake" in each.new]
    assert [re.findall(r"^- (\w+)", wake, re.M) for wake in wakes] == [["hitl"], ["autopilot"]]

    screens = [
        each.tmux("capture-pane", "-p", "-J", "-S", "-", "-t", pane)
        for each in machines
        for pane in each.panes("#{pane_id}")
    ]
    before = state(api)
    world.run("stop", "--all", "--yes", cwd=lab)
    assert world.json("start", "--scope", "lab", cwd=lab)["status"] == "ready"
    looks = site.json("eyes", "status", cwd=api)["observations"]
    wait_until(lambda: site.json("eyes", "status", cwd=api)["observations"] > looks + 2, PATIENCE, 1)
    wait_until(lambda: site.json("eyes", "status", cwd=api)["pending"] == 0, PATIENCE, 1)
    assert sorted(name for each in machines for name in each.panes("#{window_name}")) == [
        "overseer-api",
        "overseer-lab",
        "overseer-web",
    ]
    assert (state(api), posts(), world.json("record", "--task", task, cwd=lab)) == (before, posted, record)
    assert ran() == ["release", "install", "install", "accept"]
    assert not [request.new for request in model.answered if re.search('^- (pr|pr-checks):|"gone"$', request.new, re.M)]

    assert state(web) == untouched and world.json("eyes", "status", cwd=web)["wakes"] == 0
    assert any(str(installed.parent) in each.cmdline()[0] for each in world.processes())
    files = [path for each in machines for path in each.folder.rglob("*") if path.is_file()]
    texts = [path.read_bytes() for path in files] + [str([screens, posted, pi.answered, model.answered]).encode()]
    assert not any(SECRET.encode() in text for text in texts)
    assert any(b"publishing with ***" in text for text in texts)
