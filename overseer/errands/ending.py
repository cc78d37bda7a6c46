"""The end of an errand. The caller holds the task's work."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab.cases import load_cases
from lab.errors import OverseerError
from lab.settings import Settings
from lab.tasks import load_tasks
from lab.tasks.changes import set_status
from lab.work import Work, save_work
from lab.work.errands import Errand, errand_of, save_errand
from overseer import questions
from overseer.work.errands import checkouts
from overseer.work.errands.kinds import Context, kind_of


def conclude(settings: Settings, errand: Errand, work: Work) -> None:
    """Act on its results, and mark it done. A branch is left to `prune`."""
    root = settings.root
    if not errand.outcome:
        outcome = kind_of(errand).conclude(Context(settings, errand, work))
        errand = save_errand(root, replace(errand, outcome=outcome or "It is done."))
    work = throw_away(root, work)
    task = load_tasks(root, private=True).get(work.task)
    if task and not task.finished:
        set_status(root, task, "done")
    save_work(root, replace(work, assignments=work.begun, shipment=replace(work.shipment, done_at=time.time())))


def throw_away(root: Path, work: Work) -> Work:
    """Remove an errand's throwaway folder, once no agent is in it. The caller saves the record that is returned."""
    errand = errand_of(root, work)
    if work.branch or work.pruned or not errand:
        return work
    for case in load_cases(root).items:
        if case.task == work.task and case.assignment and case.type != "report" and not case.closed:
            with suppress(OverseerError):  # Someone else closed it just now.
                questions.cancel(root, case.id, "Its task is over.")
    checkouts.remove(root, errand, work)
    return replace(work, pruned=True, prepared=False)
