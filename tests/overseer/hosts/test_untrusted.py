"""What a host sends is outside data, and a host's settings are the user's alone."""

import json
import sys

import pytest

from lab.errors import OverseerError
from lab.hosts.protocol import MAX_LINE, Malformed, as_text, decode
from lab.settings import load_settings
from observe.mirrors.mirror import command_in_lab
from overseer.hosts.fanning import joined
from tests.support.hosts import lab_with, link_state
from tests.support.world import wait_until, write

# A host that says what its arguments say, after the lab's first line, and answers any command with its last.
SCRIPTED = """
import json, sys
hello, *lines, output = json.load(open(sys.argv[1]))
print("Welcome to box", end="")
print("\\n" + json.dumps(hello), flush=True)
sys.stdin.readline()
for line in lines:
    print("x" * line if isinstance(line, int) else json.dumps(line), flush=True)
for request in map(json.loads, sys.stdin):
    if request["type"] == "run":
        print(json.dumps({"type": "output", "id": request["id"], "stream": 0, "text": output, "offset": 1}))
        print(json.dumps({"type": "exit", "id": request["id"], "code": 0}), flush=True)
    elif request["type"] == "call":
        print(json.dumps({"type": "result", "id": request["id"], "value": "nonsense"}), flush=True)
"""
HELLO = {"type": "hello", "protocol": 2, "version": "0.2.0"}


def lab_of_script(world, *lines, hello=HELLO, output=""):
    script = write(world.folder / "script.json", json.dumps([hello, *lines, output]))
    world.settings(world.home, {"hosts": {"box": {"command": [sys.executable, "-c", SCRIPTED, str(script)]}}})
    return lab_with(world, {"box": [world.folder / "api"]})


def pushing(**status):
    changed = {name: {"status": {"id": name, "root": "/api", **status}, "session": None} for name in ("api", "other")}
    return {"type": "projects", "lab": "/lab", "changed": changed}


@pytest.mark.parametrize(
    ("options", "lines", "said"),
    [
        ({"hello": HELLO | {"protocol": 9, "version": "3.0"}}, [], "3.0 there speaks protocol 9, and 0.2.0 here"),
        ({}, [MAX_LINE + 1], "longer than 16 MiB"),
        ({}, [pushing(pending="many")], "does not fit the schema (status.pending"),
    ],
)
def test_a_host_that_breaks_the_protocol_is_down_and_the_cause_is_named(world, options, lines, said):
    lab = lab_of_script(world, *lines, **options)
    (need,) = world.json("status", cwd=lab)["needs"]
    assert need["kind"] == "host_down" and said in need["summary"]
    wait_until(lambda: link_state(lab) == "down")


def test_what_a_host_says_is_shown_as_text(world):
    need = {"key": "question:01", "project": "lab", "root": "/api", "kind": "question", "severity": "blocker"}
    need |= {"subject": "q", "since": 1, "summary": "[red]Hi\x1b]0;title\x07", "command": "touch x", "cwd": "/api"}
    lab = lab_of_script(world, pushing(needs=[need]), output="\x1b[2Jclear\n")
    status = world.json("status", cwd=lab)
    assert [each["id"] for each in status["projects"]] == ["api"]
    assert [(each["project"], each["command"]) for each in status["needs"]] == [("api", "overseer doctor")]
    assert r"[red]Hi\x1b]0;title\x07" in world.run("status", cwd=lab).stdout
    assert world.run("why", "api/t1", cwd=lab).stdout == "\\x1b[2Jclear\n"
    assert "is not understood" in world.json("task", "list", cwd=lab, code=1)["problems"][0]


@pytest.mark.parametrize(
    "line", [b"[]", b"\xff", b'{"type":"exec"}', b'{"type":"load","launches":[NaN]}', b"[" * 100_000]
)
def test_a_line_that_is_no_message_is_refused(line):
    with pytest.raises(Malformed):
        decode(line)


def test_hidden_characters_are_spelt_out():
    assert as_text({"a\x00": ["tab\there\n\u202e"]}) == {"a\\x00": ["tab\there\n\\u202e"]}


@pytest.mark.parametrize(
    ("there", "here"),
    [
        ("overseer hitl answer q1", "overseer hitl answer api/q1"),
        ("overseer retry --task t1", "overseer retry --task api/t1"),
        ("overseer attach", "overseer attach api"),
        ("overseer eyes resume", "overseer hosts run api eyes resume"),
        ("overseer why $(id); ls", "overseer hosts run api why '$(id);' ls"),
        ("rm -r x", "overseer doctor"),
    ],
)
def test_a_needs_command_is_one_overseer_command_that_works_in_the_lab(there, here):
    assert command_in_lab("api", there, in_project=True) == here


def test_reports_are_joined_and_one_hosts_trouble_makes_the_whole_partial():
    here, box = {"status": "done", "reports": [1], "count": 1}, {"status": "done", "reports": [2], "count": 1}
    assert joined(here, {"box": box}) == {"status": "done", "reports": [1, 2], "count": 2}
    whole = joined(here, {"box": {"status": "blocked", "message": "Down."}})
    assert (whole["status"], whole["reports"], whole["problems"]) == ("partial", [1], ["box: Down."])


@pytest.mark.parametrize(
    ("tier", "entry", "said"),
    [
        ("lab", {"command": ["sh"]}, "cannot be set by a repository"),
        ("user", {"ssh": "-oProxyCommand=x"}, "hosts.box.ssh"),
        ("user", {"ssh": "box", "command": ["overseer"]}, "either `ssh` or `command`"),
    ],
)
def test_a_host_that_could_run_something_unmeant_is_refused(world, tier, entry, said):
    lab = world.lab()
    world.settings(lab if tier == "lab" else world.home, {"hosts": {"box": entry}})
    with pytest.raises(OverseerError, match=said):
        load_settings(lab)
