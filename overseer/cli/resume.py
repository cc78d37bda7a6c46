import click

from lab.capacity.slots import pause_of, set_pause
from lab.membership import lab_over
from overseer.cli._output import acting, print_result
from overseer.cli._target import project_argument, root_of


@click.command()
@project_argument
@acting("resume")
def command(project: str | None, dry_run: bool, output: str) -> None:
    """End a pause of this project or lab."""
    root = root_of(project)
    if not dry_run:
        set_pause(root, None)
    text = f"Would resume {root}." if dry_run else f"Resumed {root}."
    lab = lab_over(root)
    if held := bool(lab and lab != root and pause_of(lab) is not None):
        text += f" Its lab is still paused: run `overseer resume` in {lab}."
    print_result({"status": "dry_run" if dry_run else "resumed", "root": root, "lab_paused": held}, text, output)
