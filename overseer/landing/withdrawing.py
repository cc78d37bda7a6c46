"""What `stop --all` does about the forges' merge queues, which would go on merging without Overseer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lab.errors import OverseerError, describe
from lab.settings import load_settings
from lab.work import Work, hold_work, load_work, open_work
from overseer.landing import forge_steps
from overseer.landing.forge import pull_id

Status = Literal["withdrawn", "merged", "blocked", "dry_run"]
_WORDS: dict[Status, str] = {
    "withdrawn": "was taken out of the forge's merge queue.",
    "merged": "had already been merged by the forge's merge queue.",
    "blocked": "may still be merged by the forge's merge queue. Take it out there, or run this again:",
    "dry_run": "would be taken out of the forge's merge queue.",
}


@dataclass(frozen=True)
class Withdrawal:
    """The field names are public."""

    root: Path
    task: str
    url: str
    status: Status
    message: str


def withdraw_all(root: Path, dry_run: bool) -> list[Withdrawal]:
    """Take out each pull request that Overseer enqueued. A failure is reported, and keeps no other one in."""
    return list(filter(None, (_withdraw(root, work, dry_run) for work in open_work(root))))


def _withdraw(root: Path, work: Work, dry_run: bool) -> Withdrawal | None:
    def report(status: Status, *details: str) -> Withdrawal:
        url = (work.shipment.pull.url if work.shipment.pull else "") or str(pull_id(work))
        message = " ".join([f"{root.name}: {work.task} ({url})", _WORDS[status], *details])
        return Withdrawal(root, work.task, url, status, message)

    try:
        if not forge_steps.may_be_queued(root, work):
            return None
        if dry_run:
            return report("dry_run")
        with hold_work(root, work.task):
            outcome = forge_steps.withdraw(load_settings(root), load_work(root, work.task) or work)
    except (OverseerError, OSError) as error:
        return report("blocked", describe(error))
    return None if outcome == "not_queued" else report(outcome)
