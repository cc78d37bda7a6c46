import click

import handbook
from lab.agents.guides import Guide, guide_at, named_guide
from lab.callers import calling_run
from lab.errors import OverseerError
from overseer.cli._output import current_root, format_option, print_json, print_result, print_table


@click.command()
@click.argument("name", required=False)
@click.option("--mine", is_flag=True, help="For an agent: the guide that it was launched with.")
@format_option()
def command(name: str | None, mine: bool, output: str) -> None:
    """Print a guide that agents follow, or list the guides."""
    if name and mine:
        raise click.UsageError("Give either NAME or --mine.")
    root = current_root()
    if name or mine:
        guide = named_guide(name, root) if name else _callers_guide()
        print_result(guide, guide.text.rstrip("\n"), output)
    elif output == "json":
        print_json({"guides": [{"name": name, "path": path} for name, path in handbook.guides(root).items()]})
    else:
        print_table(("Guide", "File"), handbook.guides(root).items())


def _callers_guide() -> Guide:
    if not (run := calling_run()):
        raise OverseerError("--mine is for an agent that Overseer launched", "Name a guide instead")
    return guide_at(f"run {run.id}", run.folder / "instructions.md")
