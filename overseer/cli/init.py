import sys
from pathlib import Path

import click

from lab.settings import load_settings
from lab.text import count, printable
from overseer import initializing
from overseer.cli._output import dry_run_option, format_option, print_json, say, warn
from overseer.permissions import require

_LEVELS = ("own", "ask", "edit", "full")
_ABOUT_PERMISSIONS = """\
What may an agent do without asking? One that asks waits until you answer.
  own   whatever you have set in the harness yourself
  ask   only read, and run `overseer`
  edit  edit and commit inside its folder
  full  anything: it never asks"""
_ABOUT_TRUST = "Some harnesses ask whether to trust each new folder. Trust the worktrees that Overseer makes?"


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--harness", metavar="NAME", help="The agent program. The default is the first on PATH.")
@click.option("--model", help="The default is the harness's own.")
@click.option("--thinking", metavar="LEVEL", help="The default is the harness's own.")
@click.option(
    "--permissions", type=click.Choice(_LEVELS, case_sensitive=False), help="What agents may do without asking."
)
@click.option("--trust-worktrees/--no-trust-worktrees", default=None, help="Trust the worktrees that Overseer makes.")
@click.option("--yes", is_flag=True, help="Ask nothing, and take the defaults.")
@dry_run_option
@format_option()
def command(
    paths: tuple[Path, ...],
    harness: str | None,
    model: str | None,
    thinking: str | None,
    permissions: str | None,
    trust_worktrees: bool | None,
    yes: bool,
    dry_run: bool,
    output: str,
) -> None:
    """Make this folder a lab of the repositories in PATHS, or of those found below it.

    Inside a repository, with no PATHS, it sets up that project alone. It overwrites nothing.
    """
    place = initializing.find_place(Path.cwd(), paths, warn)
    require("init", place.root)
    settings = load_settings(place.root)
    warn(*settings.warnings)
    if harness or not settings.own:
        harness, *others = initializing.harness_choices(settings, harness)
        if not (settings.own or yes or dry_run) and sys.stdin.isatty() and sys.stderr.isatty():
            if others:
                harness = _choose("Harness", (harness, *others))
            if permissions is None:
                click.echo(_ABOUT_PERMISSIONS, err=True)
                permissions = _choose("Permissions", _LEVELS)
            if trust_worktrees is None:
                trust_worktrees = click.confirm(_ABOUT_TRUST, err=True)
    profile = {
        "harness": harness,
        "model": model or None,
        "thinking": thinking or None,
        "permissions": None if permissions == "own" else permissions,
        "trust_worktrees": trust_worktrees,
    }
    outcome = initializing.initialize(place, settings, profile, bool(paths), dry_run)
    if output == "json":
        print_json(outcome)
    else:
        _print(outcome, [entry["id"] for entry in initializing.entries(place)], str(harness))
    sys.exit(outcome.status == "partial")


def _choose(question: str, choices: tuple[str, ...]) -> str:
    return str(click.prompt(printable(question), choices[0], type=click.Choice(choices, False), err=True))


def _print(outcome: initializing.Outcome, ids: list[str], harness: str) -> None:
    about = {"lab": ": ".join(filter(None, (count(len(ids), "project"), ", ".join(ids)))), "overseer": harness}
    for file in outcome.files:
        if file.status == "dry_run":
            say(f"Would write {file.path}:\n\n{file.text}")
        elif file.status == "kept":
            say(f"Kept {file.path}, which was already there.")
        else:
            say(f"Wrote {file.path} ({about[file.path.parent.name]})")
    if outcome.message:
        say(outcome.message)
    if outcome.status == "ready":
        say("Next: `overseer doctor` checks the set-up, and `overseer start` runs it.")
