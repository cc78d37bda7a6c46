"""What the manual says of harnesses, and its example courier, taken from the pages themselves."""

import json
import re

from lab.harnesses import MODEL_HARNESSES, built_in
from tests.support.agents import state
from tests.support.trackers import write_task
from tests.support.world import REPOSITORY, wait_until, write

EXAMPLE = (REPOSITORY / "docs/extending.md").read_text().partition("### An example")[2].partition("\n## ")[0]


def test_the_table_names_the_tested_versions():
    page = (REPOSITORY / "docs/reference/supported.md").read_text()
    versions = dict(re.findall(r"^\| `harness: (\w+)` \| (.+?) \|", page, re.MULTILINE))
    assert versions == {name: built_in(name).TESTED for name in MODEL_HARNESSES}


def test_the_example_is_confirmed_woken_and_reports_an_error(world):
    settings, courier = re.findall(r"```\w+\n(.*?)```", EXAMPLE, re.DOTALL)
    root, heard = world.repo("my api", settings), world.folder / "heard"
    write(root / "courier.sh", courier).chmod(0o755)
    agent = f'#!/bin/sh\n{{ echo "$3 $4"; cat "$2"; }} >> {heard}\n! tee -a {heard} | grep Fail || exit 3\n'
    write(world.bin / "my-agent", agent).chmod(0o755)

    assert world.json("start", "--scope", "project", cwd=root)["first_turn"] == "confirmed"
    assert heard.read_text().startswith("--model small\n# Project overseer")
    write_task(root, "t1")
    wait_until(lambda: world.json("eyes", "status", cwd=root)["wakes"] == 1)
    assert "task:t1" in heard.read_text()
    assert "my-agent exited with 3" in world.json("send", ".", "Fail", cwd=root, code=1)["message"]
    assert world.json("send", ".", "Go on", cwd=root)["status"] == "confirmed"
    assert heard.read_text().count("Take your first turn") == 1


def test_an_agent_with_no_courier_stays_unconfirmed_and_polls(world):
    script = "overseer guide --mine > ../guide; overseer observe --pending --wait > ../rows; mv ../rows ../seen; cat"
    settings = {
        "start": {"scope": "project", "first_turn_timeout": 1},
        "harnesses": {"mine": {"command": ["sh", "-c", script, "{prompt}"]}},
        "profiles": {"overseer-default": {"harness": "mine"}},
    }
    root = world.repo("api", settings)
    report = world.json("start", cwd=root, code=1)
    assert (report["status"], report["first_turn"], state(root).agent) == ("started", "unconfirmed", "unknown")
    assert "not confirmed" in world.run("send", ".", "Hello", cwd=root, code=1).stderr

    write_task(root, "t1")
    wait_until((world.folder / "seen").exists)
    assert [each["key"] for each in json.loads((world.folder / "seen").read_text())["rows"]] == ["queue", "task:t1"]
    assert (world.folder / "guide").read_text().startswith("# Project overseer")
