import sys

import click

from lab import runs
from lab.errors import OverseerError
from lab.roots import is_lab
from overseer import agents
from overseer.addressing import lab_around, locate_task
from overseer.cli._completing import project_ids
from overseer.cli._output import acting, current_root, given_text, print_result, print_status
from overseer.cli._target import targeting


@click.command()
@click.argument("project", metavar="TASK|PROJECT", shell_complete=project_ids)
@click.argument("text")
@click.option(
    "--timeout", type=click.FloatRange(1, 86400), default=60, help="Seconds to wait for an overseer's answer."
)
@acting()
def command(project: str, text: str, timeout: float, dry_run: bool, output: str) -> None:
    """Tell a task's agent something, also while it works.

    The message is kept on the task, and every later agent reads it too. Naming a project sends it to that project's
    overseer, and waits until its model answers. A TEXT of - is standard input.
    """
    text = given_text(text, agents.MAX_MESSAGE)
    if seat := _overseer(project):
        delivery = agents.send(seat, text, timeout, dry_run)
        print_result(delivery, delivery.message, output)
        sys.exit(delivery.status not in ("confirmed", "dry_run"))
    from overseer.delegation.steering import steer

    with targeting(project) as target:
        task, who = steer(target.settings(), target.task, text, dry_run)
    said = f"{'Would keep' if dry_run else 'Kept'} the message on {target.name(task)}. {who}"
    print_status("dry_run" if dry_run else "kept", said, output, task=task, project=target.project or None, id=None)


def _overseer(name: str) -> agents.Seat | None:
    """Return None if the name is a task's."""
    here = current_root()
    try:
        seat = agents.named_seat(here, name)
    except OverseerError as no_project:
        try:
            locate_task(here, name)
        except OverseerError:
            if is_lab(lab_around(here)):
                raise no_project from None
        return None
    return seat if seat.seat == runs.OVERSEER else None
