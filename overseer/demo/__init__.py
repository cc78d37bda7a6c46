"""A tour of the real commands, on a throwaway lab."""

import sys

import click

from lab.installation import python_module
from lab.terminal import terminal
from overseer.demo.stage import Stage, throwaway_lab

TASK = "8r6.t.a02"


def tour(harness: str) -> None:
    terminal().check()
    with throwaway_lab(harness) as stage:
        click.echo(f"A lab of three git projects is in {stage.folder}, with a tmux server of its own.")
        if harness == "clerk":
            click.echo("Its agent is the clerk, which follows fixed rules and is not a model.")
        _start(stage)
        _change(stage)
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


def _change(stage: Stage) -> None:
    def rows() -> dict[str, dict[str, str]]:
        return {row["key"]: row for row in stage.ask("observe", at="api")["rows"]}

    _heading(f"Change the task {TASK} from draft to pending, and compare the revisions.")
    before, path = rows(), stage.task_file("api", TASK)
    path.write_text(path.read_text().replace("status: draft", "status: pending"))
    after = rows()
    moved = [key for key in after if after[key]["revision"] != before[key]["revision"]]
    for key in moved:
        click.echo(f"{key}  {before[key]['revision']} -> {after[key]['revision']}  {after[key]['summary']}")
    click.echo(f"{len(moved)} of {len(after)} rows moved.")
