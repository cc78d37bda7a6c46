"""What `approve` and `reject` share."""

import click

from overseer.cli._output import print_result
from overseer.cli._target import targeting
from overseer.verdicts import give_verdict

head_option = click.option("--head", metavar="COMMIT", help="Refuse unless the approval is about this commit.")


def answer(task: str, reason: str | None, head: str | None, dry_run: bool, output: str) -> None:
    with targeting(task) as target:
        verdict = target.qualified(give_verdict(target.settings(), target.task, reason, head, dry_run))
    text = f"{target.project}: {verdict.message}" if target.project else verdict.message
    print_result(target.document(verdict), text + (f"\nNext: {verdict.next}" if verdict.next else ""), output)
