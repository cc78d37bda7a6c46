import click

from lab.capacity.slots import set_pause
from overseer.cli._output import acting, current_root, print_result
from overseer.cli._target import own_changes


@click.command()
@click.option("--reason", default="", help="Shown to whoever is refused.")
@acting("pause")
def command(reason: str, dry_run: bool, output: str) -> None:
    """Refuse new coworkers in this project, or in this whole lab. Running agents go on."""
    root = current_root()
    if not dry_run:
        with own_changes():
            set_pause(root, reason)
    text = f"Would pause {root}." if dry_run else f"Paused {root}: no coworker is launched until `overseer resume`."
    print_result({"status": "dry_run" if dry_run else "paused", "root": root}, text, output)
