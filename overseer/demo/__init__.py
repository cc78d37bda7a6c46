"""A tour of an evening and a morning, with the real commands, on a throwaway lab."""

import sys

import click

from lab.plans.records import open_plans
from lab.system.installation import python_module
from lab.terminal import terminal
from overseer.demo.stage import Stage, throwaway_lab

GOAL = "Rate-limit the API, and make the web client back off"


def tour(harness: str) -> None:
    terminal().check()
    with throwaway_lab(harness) as stage:
        click.echo(f"Two small git repositories, api and web, are in {stage.folder}, and go when this ends.")
        click.echo("A script stands in for the coding agents, so this needs no key and costs nothing.")
        plan = _evening(stage)
        _morning(stage, plan)
        is_asking = sys.stdin.isatty() and sys.stdout.isatty()
        if harness != "clerk" or (is_asking and click.confirm("\nAlso keep an agent in each repository, to talk to?")):
            stage.show("start", "--reconcile")
            if is_asking and click.confirm("Look at api's? (Ctrl-b d leaves)"):
                stage.run(*python_module("overseer", "attach", "api"), at="lab", stdout=None)
    click.echo("\nThe demo's agents and files are gone. In a repository of your own, begin with `overseer init`.")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _await_approval(stage: Stage) -> None:
    stage.wait("an approval", lambda: stage.open_approvals() > 0)


def _evening(stage: Stage) -> str:
    _heading("In the evening, say what you want. An agent reads the code and proposes a plan.")
    stage.show("plan", "new", GOAL)
    _await_approval(stage)
    plan = open_plans(stage.folder / "lab")[0].id
    stage.show("plan", "show", plan)
    _heading("You approve the plan, and walk away.")
    stage.show("approve", plan)
    _heading(
        "Overnight each task is written in a sandbox, tested, and read by a second agent. Your main stays as it is."
    )
    _await_approval(stage)
    return plan


def _morning(stage: Stage, plan: str) -> None:
    _heading("In the morning, see what happened and what would change.")
    stage.show("digest")
    stage.show("diff", plan, "--stat")
    _heading("One approval merges it into both repositories.")
    stage.show("approve", plan)
    stage.wait("the merge", lambda: not open_plans(stage.folder / "lab"))
    stage.show("digest")
    click.echo(f"\nIf you changed your mind, `overseer revert {plan}` would undo it.")
