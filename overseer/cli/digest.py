import sys
from dataclasses import asdict

import click

from overseer.cli._duration import duration
from overseer.cli._output import format_option, print_json, say
from overseer.cli._target import project_argument, root_of
from overseer.digest.gathering import gather

SCHEMA = "overseer.digest/v1"


@click.command()
@project_argument
@click.option(
    "--since", metavar="TIME", default="24h", callback=duration, help="How far back to look. By default, 24h."
)
@click.option("--all", "everything", is_flag=True, help="Cut no line and no list short to fit the screen.")
@format_option("markdown", "html")
def command(project: str | None, since: float, everything: bool, output: str) -> None:
    """Sum up the night: what needs you, what was done, and what it cost.

    In a lab, for every project. `--format html` gives one page with a timeline and each diff that awaits you.
    """
    digest = gather(root_of(project), since)
    if output == "json":
        print_json({"schema": SCHEMA, **asdict(digest)})
    elif output == "html":
        from overseer.web.rendering import as_html

        click.echo(as_html(digest).encode(errors="replace"))  # The page says UTF-8, whatever the locale does.
    elif output == "markdown":
        from overseer.digest.text import as_markdown

        say(as_markdown(digest))
    else:
        from rich.console import Console

        from overseer.digest.text import as_lines

        console = Console(soft_wrap=True)
        console.print(*as_lines(digest, console.width if sys.stdout.isatty() and not everything else None), sep="\n")
