"""What `approve` and `reject` share."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from lab.errors import OverseerError
from lab.tasks import load_tasks
from lab.tasks.lookup import find_task
from overseer.cli._output import current_root, print_result
from overseer.cli._target import Target, targeting
from overseer.plans import reviewing
from overseer.plans.locating import locate_plan
from overseer.verdicts import Unseen, give_verdict

head_option = click.option("--head", metavar="COMMIT", help="Refuse unless the approval is about this commit.")


def answer(task: str, reason: str | None, head: str | None, dry_run: bool, output: str) -> None:
    plan = locate_plan(current_root(), task.rpartition("/")[2])
    if plan:
        target = Target(plan[0])
        with _showing_news(output):
            verdict = reviewing.give_verdict(target.settings(), plan[1], reason, head, dry_run)
    else:
        with targeting(task) as target, _showing_news(output):
            if reason is None and head is None and _is_draft(target):
                from overseer.cli.task import approve

                click.get_current_context().invoke(approve, name=task, dry_run=dry_run, output=output)
                return
            verdict = target.qualified(give_verdict(target.settings(), target.task, reason, head, dry_run))
    text = target.prefix + verdict.message + (f"\nNext: {verdict.next}" if verdict.next else "")
    print_result(target.document(verdict), text, output)


def _is_draft(target: Target) -> bool:
    with suppress(OverseerError):  # `give_verdict` says what is wrong.
        task = find_task(load_tasks(target.root), target.task)
        return task.status == "draft" or (task.unapproved and not task.finished)
    return False


@contextmanager
def _showing_news(output: str) -> Iterator[None]:
    try:
        yield
    except Unseen as error:
        click.echo(error.news, err=output == "json")
        raise
