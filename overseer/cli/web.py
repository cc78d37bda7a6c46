import click

from overseer.cli._output import current_root
from overseer.permissions import require


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any that is free.")
@click.option("--read-only", is_flag=True, help="Give a link that can change nothing.")
@click.option(
    "--allow-host", "hosts", multiple=True, metavar="NAME", help="The host name of a proxy in front of it. Repeatable."
)
def command(port: int, read_only: bool, hosts: tuple[str, ...]) -> None:
    """Follow, review and answer in a browser, until Ctrl-C.

    It listens on this machine only, and prints a link that holds its key. A phone comes through `ssh -L`, or through
    a private network's proxy.
    """
    require("web")
    from overseer.web.server import serve

    serve(current_root(), port, read_only, hosts, click.echo)
