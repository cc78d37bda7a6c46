import click

from lab.harnesses import BUILT_IN
from overseer.demo import tour


@click.command()
@click.option("--harness", type=click.Choice(list(BUILT_IN)), default="clerk", help="The agent to run it with.")
def command(harness: str) -> None:
    """Tour a throwaway lab. With the clerk it needs no key and no network; a real agent uses your model."""
    tour(harness)
