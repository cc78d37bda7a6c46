"""Whether the machine has the memory for one more coworker or job. One may always run."""

from contextlib import suppress
from pathlib import Path

import psutil

from lab import jobs, membership
from lab.errors import OverseerError
from lab.settings import Settings
from lab.system.files import MIB
from lab.work import Work, unpruned_work

_MOST_RESERVED_MB = 2048


def shortage(settings: Settings, asking: Work | None = None) -> str:
    """Say why nothing more may start, or return an empty string. What the task that is `asking` runs does not count."""
    memory, wanted = psutil.virtual_memory(), settings.config.work.min_free_memory_mb
    wanted = min(memory.total // MIB // 10, _MOST_RESERVED_MB) if wanted is None else wanted
    if memory.available >= wanted * MIB:
        return ""
    root, lab = settings.root, membership.lab_over(settings.root)
    for each in {root, lab, *membership.members(lab)} if lab else {root}:
        with suppress(OverseerError, OSError):  # That is a need of its own project.
            others = (work for work in unpruned_work(each) if not (asking and (each, work.key) == (root, asking.key)))
            if any(_runs_something(each, work) for work in others):
                return f"less than {wanted} MB of memory is free (work.min_free_memory_mb)"
    return ""


def _runs_something(root: Path, work: Work) -> bool:
    from lab import runs

    run = runs.latest(root, work.reserved.id) if work.reserved else None
    if run and run.process.alive() is not False:
        return True
    return any(job.status == "running" for job in jobs.all_jobs(root, work.key))
