import click

from overseer.cli._output import acting, given_text
from overseer.cli._verdict import answer, head_option
from overseer.questions.wording import MAX_TEXT


@click.command()
@click.argument("task")
@click.option("--reason", required=True, help="What must change. The worker gets it. - is standard input.")
@head_option
@acting()
def command(task: str, reason: str, head: str | None, dry_run: bool, output: str) -> None:
    """Say no to a plan or a merge, and send it back with your reason."""
    reason = given_text(reason, MAX_TEXT)
    if not reason.strip():
        raise click.BadParameter("Say what must change.", param_hint="--reason")
    answer(task, reason, head, dry_run, output)
