import click

from lab.text import count
from observe.threads import run_loop
from overseer.cli._output import current_root, format_option, print_result
from overseer.eyes import acks
from overseer.permissions import require


@click.command()
@click.argument("words", nargs=-1, metavar="[KEY REVISION]...")
@click.option("--wake", metavar="ID", help="Acknowledge the revisions that this wake named.")
@format_option()
def command(words: tuple[str, ...], wake: str | None, output: str) -> None:
    """Acknowledge rows at exactly these revisions. A newer revision stays pending."""
    if bool(words) == bool(wake) or len(words) % 2:
        raise click.UsageError("Give a KEY and its REVISION, or --wake ID.")
    root, seat = acks.recipient(current_root())
    require("ack", root)
    if wake:
        done = acks.acknowledge_wake(root, seat, wake)
    else:
        done = run_loop(acks.acknowledge(root, seat, list(zip(words[::2], words[1::2], strict=True))))
    lines = [f"Acknowledged {count(len(done), 'row')}."]
    lines += [f"{ack.key} has changed since, and stays pending." for ack in done if ack.pending]
    print_result({"status": "acknowledged", "rows": done}, "\n".join(lines), output)
