import click

import handbook
from lab.guides import named_guide
from overseer.cli._output import current_root, format_option, print_json, print_table, say


@click.command()
@click.argument("name", required=False)
@format_option()
def command(name: str | None, output: str) -> None:
    """Print a guide that agents follow, or list the guides."""
    root = current_root()
    if name:
        guide = named_guide(name, root)
        print_json(guide) if output == "json" else say(guide.text.rstrip("\n"))
    elif output == "json":
        print_json({"guides": [{"name": name, "path": path} for name, path in handbook.guides(root).items()]})
    else:
        print_table(("Guide", "File"), handbook.guides(root).items())
