import sys

import click

from overseer.cli._output import format_option, print_result
from overseer.cli._steps import task_argument
from overseer.cli._target import targeting
from overseer.shipping.record import as_markdown, record


@click.command()
@task_argument()
@format_option("markdown")
def command(task: str, output: str) -> None:
    """Print a task's chain of receipts, from its assignments to its last step. It exits 1 until the task is done."""
    with targeting(task) as target:
        chain = record(target.settings(), target.task)
    print_result(target.document(chain), as_markdown(chain), output)
    sys.exit(chain["status"] != "done")
