"""Deleting the logs of work that was finished long ago. Its records, cases and costs stay."""

import shutil
import time
from pathlib import Path

from lab import jobs, runs, state
from lab.roots import state_dir
from lab.system.files import names_in
from lab.usage import DAY, store
from lab.work import Work, hold_work, is_held, load_work, record_path, work_by_key

_KEPT_OF_A_JOB = ("job.json", "result.json", "lock", jobs.NEVER_STARTED)


def expire_logs(root: Path, days: float, dry_run: bool = False) -> list[str]:
    """Delete the runs and job logs of each task that was pruned over `days` ago. Return those tasks' ids."""
    with_logs = {*runs.seats(root), *names_in(state_dir(root) / "jobs")}
    before = time.time() - days * DAY
    due = []
    for key, seats in state.query(root, "SELECT key, seats FROM tasks WHERE work NOT NULL AND pruned_at < ?", before):
        if not with_logs.isdisjoint([key, *seats.split()]):
            work = work_by_key(root, key)
            if work and _logs(root, work):
                due.append(work)
    if due and not dry_run:
        store.collect(root, [each.id for work in due for each in work.assignments])  # If it raises, nothing goes.
        due = [work for work in due if _delete_logs(root, work)]
    return [work.task for work in due]


def _delete_logs(root: Path, work: Work) -> bool:
    if is_held(root, work.task):
        return False
    with hold_work(root, work.task):
        if load_work(root, work.task) != work:  # It has been taken up again.
            return False
        for path in _logs(root, work):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    return True


def _logs(root: Path, work: Work) -> list[Path]:
    """List what may go. Without a saved record, as for a cancelled task, the outcomes of its jobs stay."""
    found = []
    for each in work.assignments:
        run = runs.latest(root, each.id)
        if runs.seat_dir(root, each.id).exists() and not (run and run.process.alive() is not False):
            found.append(runs.seat_dir(root, each.id))
    every = jobs.all_jobs(root, work.key)
    recorded = work.shipment.done_at and work.shipment.merged and record_path(root, work).exists()
    if every and recorded and all(job.status != "running" for job in every):
        return [*found, jobs.jobs_dir(root, work.key)]
    ended = (job.folder for job in every if job.status in ("passed", "failed"))
    return found + [folder / name for folder in ended for name in names_in(folder) if name not in _KEPT_OF_A_JOB]
