import shlex
import sys
from pathlib import Path

import click

from lab.harnesses import gemini
from lab.roots import SETTINGS_FILE
from lab.settings import load_settings
from lab.text import count, printable
from overseer.cli._output import acting, print_json, say, warn
from overseer.permissions import require
from overseer.setup import initializing
from overseer.setup.proposing import Proposal

_LEVELS = ("own", "ask", "edit", "full")


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--harness", metavar="NAME", help="The agent program. The default is the first on PATH.")
@click.option("--model", help="The default is the harness's own.")
@click.option("--thinking", metavar="LEVEL", help="The default is the harness's own.")
@click.option(
    "--permissions",
    type=click.Choice(_LEVELS, case_sensitive=False),
    help="What an agent outside the sandbox may do unasked: as in your `own` settings (the default), "
    "only read (`ask`), `edit` and commit in its folder, or anything (`full`).",
)
@click.option(
    "--trust-worktrees/--no-trust-worktrees", default=None, help="With the sandbox off: trust each new worktree."
)
@click.option("--unattended", is_flag=True, help="Restart dead overseers, and hold off idle sleep while agents work.")
@click.option("--yes", is_flag=True, help="Ask nothing, and take the defaults.")
@acting()
def command(
    paths: tuple[Path, ...],
    harness: str | None,
    model: str | None,
    thinking: str | None,
    permissions: str | None,
    trust_worktrees: bool | None,
    unattended: bool,
    yes: bool,
    dry_run: bool,
    output: str,
) -> None:
    """Set up this repository, or a lab of several.

    Outside a repository, or with PATHS, it makes this folder a lab of those named or found below it.
    It overwrites nothing, and proposes each project's setup and test commands.
    """
    place = initializing.find_place(Path.cwd(), paths, warn)
    require("init", place.root)
    settings = load_settings(place.root)
    warn(*settings.warnings)
    asking = not (yes or dry_run) and sys.stdin.isatty() and sys.stderr.isatty()
    if harness or not settings.own:
        harness, *others = initializing.harness_choices(settings, harness)
        if asking and others and not settings.own:
            if "gemini" in (harness, *others):
                click.echo(gemini.WHO_CAN_LOG_IN, err=True)
            harness = _choose("Harness", (harness, *others))
    profile = {
        "harness": harness,
        "model": model or None,
        "thinking": thinking or None,
        "permissions": None if permissions == "own" else permissions,
        "trust_worktrees": trust_worktrees,
    }
    proposed = initializing.proposals(place, warn)
    if asking:
        proposed = _confirmed(proposed)
    outcome = initializing.initialize(place, settings, profile, bool(paths), dry_run, proposed, unattended)
    if output == "json":
        print_json(outcome)
    else:
        _print(outcome, [entry["id"] for entry in initializing.entries(place)], str(harness))
    sys.exit(outcome.status == "partial")


def _choose(question: str, choices: tuple[str, ...]) -> str:
    return str(click.prompt(printable(question), choices[0], type=click.Choice(choices, False), err=True))


def _confirmed(proposed: list[Proposal]) -> list[Proposal]:
    """Ask once about all the commands that would be written."""
    new = [each for each in proposed if (each.setup or each.verify) and not (each.root / SETTINGS_FILE).exists()]
    for each in new:
        click.echo(printable(f"{each.root} ({', '.join(each.tools)})\n{_work_lines(each)}"), err=True)
    if not new or click.confirm("Run these commands in each task's worktree?", default=True, err=True):
        return proposed
    return [Proposal(each.root, base=each.base) if each in new else each for each in proposed]


def _work_lines(project: Proposal | initializing.Project) -> str:
    values = {
        "base": project.base,
        "setup": " && ".join(map(shlex.join, project.setup)),
        "verify": " && ".join(map(shlex.join, project.verify)),
    }
    return "\n".join(f"  {key:<8}{value}" for key, value in values.items() if value)


def _print(outcome: initializing.Outcome, ids: list[str], harness: str) -> None:
    about = {"lab": ": ".join(filter(None, (count(len(ids), "project"), ", ".join(ids)))), "overseer": harness}
    projects = {project.file: project for project in outcome.projects if project.file.status != "kept"}
    for file in dict.fromkeys([*outcome.files, *projects]):
        if file.status == "dry_run":
            say(f"Would write {file.path}:\n\n{file.text}")
        elif file.status == "kept":
            say(f"Kept {file.path}, which was already there.")
        else:
            summary = about[file.path.parent.name] if file in outcome.files else ", ".join(projects[file].tools)
            say(f"Wrote {file.path}" + (f" ({summary})" if summary else ""))
            if file in projects:
                say(_work_lines(projects[file]))
    if outcome.message:
        say(outcome.message)
    if outcome.status == "ready":
        deep = any(project.verify for project in projects.values())
        check = "`overseer doctor --deep` checks the set-up and tries those commands"
        say(f"{check if deep else '`overseer doctor` checks the set-up'}.")
        say('Next: `overseer plan new "YOUR GOAL"`')
