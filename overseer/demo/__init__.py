"""A tour of the real commands, on a throwaway lab."""

import sys
from typing import Any

import click

from lab.installation import python_module
from lab.terminal import terminal
from overseer.demo.stage import Stage, throwaway_lab

EDITED, DELEGATED = "8r6.t.a02", "8r6.t.a01"


def tour(harness: str) -> None:
    terminal().check()
    with throwaway_lab(harness) as stage:
        click.echo(f"A lab of three git projects is in {stage.folder}, with a tmux server of its own.")
        if harness == "clerk":
            click.echo("Its agent is the clerk, which follows fixed rules and is not a model.")
        _start(stage)
        _change(stage)
        _run(stage)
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

    _heading(f"Reword the task {EDITED}, and compare the revisions.")
    key, before, path = f"task:{EDITED}", _rows(stage), stage.task_file("api", EDITED)
    stage.wait("the first wake", lambda: woken_for(key, before[key]["revision"]))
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
    def approvals() -> list[Any]:
        return [need for need in stage.ask("status")["needs"] if need["kind"] == "approval"]

    stage.wait("an approval", approvals)


def _run(stage: Stage) -> None:
    task = f"api/{DELEGATED}"
    _heading(f"Hand {DELEGATED} to the autopilot. The clerk stands in for the worker and the reviewer.")
    stage.show("run", task)
    await_approval(stage)
    _heading("In the morning it is written, verified and reviewed, and the merge waits. The demo approves it for you.")
    stage.show("digest")
    stage.show("diff", task, "--stat")
    stage.show("approve", task)
    stage.wait("the merge", lambda: not stage.ask("status", "api")["projects"][0]["work"])
    _heading("The autopilot merged it into main, ran the one ship step, and cleared the worktree away.")
    stage.show("why", task)
