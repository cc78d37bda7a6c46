import click

from lab.capacity.slots import set_pause
from overseer.cli._output import acting, print_result
from overseer.cli._target import own_changes, project_argument, root_of


@click.command()
@project_argument
@click.option("--reason", default="", help="Shown to whoever is refused.")
@acting("pause")
def command(project: str | None, reason: str, dry_run: bool, output: str) -> None:
    """Refuse new coworkers in this project, or in this whole lab. Running agents go on."""
    root = root_of(project)
    if not dry_run:
        with own_changes():
            set_pause(root, reason)
    text = f"Would pause {root}." if dry_run else f"Paused {root}: no coworker is launched until `overseer resume`."
    print_result({"status": "dry_run" if dry_run else "paused", "root": root}, text, output)
