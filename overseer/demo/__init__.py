"""A tour of the real commands, on a throwaway lab."""

import sys
from typing import Any

import click

from lab.system.installation import python_module
from lab.terminal import terminal
from overseer.demo.stage import Stage, throwaway_lab

EDITED = "8r6.t.a02"
GOAL = "Rate-limit the API, and make the web client back off"


def tour(harness: str) -> None:
    terminal().check()
    with throwaway_lab(harness) as stage:
        click.echo(f"A lab of three git projects is in {stage.folder}, with a tmux server of its own.")
        if harness == "clerk":
            click.echo("Its agent is the clerk, which follows fixed rules and is not a model.")
        _start(stage)
        _change(stage)
        _plan(stage)
        if sys.stdin.isatty() and sys.stdout.isatty() and click.confirm("\nLook at api's overseer? (Ctrl-b d leaves)"):
            stage.run(*python_module("overseer", "attach", "api"), at="lab", stdout=None)
    click.echo("\nThe demo's agents, tmux server and files are gone.")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _start(stage: Stage) -> None:
    _heading("Start one overseer for each project, and wait for proof of each first turn.")
    stage.show("start", "--reconcile")
    _heading("Start again: everything is reused, and no agent is prompted.")
    stage.show("start", "--reconcile")
    _heading("This is what api's overseer sees.")
    stage.show("observe", "--format", "table", at="api")


def _rows(stage: Stage) -> dict[str, Any]:
    return {row["key"]: row for row in stage.ask("observe", at="api")["rows"]}


def _change(stage: Stage) -> None:
    def woken_for(key: str, revision: str) -> bool:
        wakes = (entry for entry in stage.ask("eyes", "log", at="api")["entries"] if entry.get("status") == "confirmed")
        return any((row["key"], row["revision"]) == (key, revision) for wake in wakes for row in wake["rows"])

    def is_idle() -> bool:
        return all(each["agent"]["state"] == "idle" for each in stage.ask("status", at="api")["projects"])

    _heading(f"Reword the task {EDITED}, and compare the revisions.")
    key, before, path = f"task:{EDITED}", _rows(stage), stage.task_file("api", EDITED)
    stage.wait("the first wake", lambda: woken_for(key, before[key]["revision"]))
    stage.wait("the end of that turn", is_idle)  # What an agent sees during a turn, it is not woken for.
    path.write_text(path.read_text().replace("Limit login attempts", "Limit login attempts to five"))
    after = _rows(stage)
    moved = [row for row in after.values() if row["revision"] != before.get(row["key"], {}).get("revision")]
    for row in moved:
        click.echo(f"{row['key']}  revision {row['revision']}  {row['summary']}")
    click.echo(f"{len(moved)} of {len(after)} rows moved.")

    _heading("The eyes woke api's overseer for what was open at the start, and then for that change alone.")
    stage.wait("the wake", lambda: woken_for(key, after[key]["revision"]))
    stage.show("eyes", "log", at="api")


def await_approval(stage: Stage) -> None:
    stage.wait("an approval", lambda: any(need["kind"] == "approval" for need in stage.ask("status")["needs"]))


def _plan(stage: Stage) -> None:
    _heading("In the evening, hand over a goal. The clerk stands in for the planner, the workers and the reviewers.")
    stage.show("plan", "new", GOAL)
    await_approval(stage)
    plan = stage.ask("plan", "list")["plans"][0]["id"]
    stage.show("plan", "show", plan)
    stage.show("approve", plan)
    _heading("Overnight each task is written, verified, reviewed and landed on the plan's branch. No base moves.")
    _follow(stage, plan)
    _heading("In the morning one approval covers both repositories. The demo gives it for you.")
    stage.show("digest")
    stage.show("diff", plan, "--stat")
    stage.show("approve", plan)
    stage.wait("the merge", lambda: stage.ask("plan", "list")["plans"][0]["status"] == "done")
    _heading("The autopilot merged it into each main, ran the ship steps, and cleared the worktrees away.")
    stage.show("plan", "show", plan)


def _follow(stage: Stage, plan: str) -> None:
    """Print each task of the plan as it lands, until the plan awaits its approval."""
    landed: set[str] = set()

    def arrived() -> bool:
        now = stage.ask("plan", "show", plan)
        for task in now["tasks"]:
            if task["phase"] == "landed" and task["key"] not in landed:
                landed.add(task["key"])
                click.echo(f"{task['project']}/{task['task']} {task['title']}: landed")
        return bool(now["status"] == "awaiting_approval" and now["case"])

    stage.wait("the plan's tasks", arrived)
