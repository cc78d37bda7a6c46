"""Who still uses a worktree, or waits for an answer about its task."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from lab import jobs, runs
from lab.cases import load_cases
from lab.errors import OverseerError
from lab.repository.worktrees import Worktree
from lab.work import Work
from overseer.pruning.commits import Found

_LOOKS = frozenset(("status", "ls-files", "for-each-ref", "rev-list"))


def agents_and_jobs(root: Path, work: Work) -> Found:
    yield from (("job", str(job.log)) for job in jobs.all_jobs(root, work.key) if job.status == "running")
    for assignment in work.assignments:
        if run := runs.latest(root, assignment.id):
            if (alive := run.process.alive()) is None:
                raise OverseerError(f"the agent of {assignment.id} cannot be seen from this sandbox")
            if alive:
                yield "agent", assignment.id


def processes(*folders: Path) -> Found:
    """Find processes whose current folder, program or open file is inside. Other users' cannot be inspected."""
    inside = tuple(f"{folder}/" for folder in folders)
    for process in psutil.process_iter(["name", "cwd", "exe", "open_files"]):
        paths = [process.info["cwd"], process.info["exe"], *(file.path for file in process.info["open_files"] or ())]
        if any(f"{path}/".startswith(inside) for path in paths):
            with suppress(psutil.NoSuchProcess):
                if not _only_looks(process):
                    name = "this command" if process.pid == os.getpid() else process.info["name"]
                    yield "process", f"{name} (pid {process.pid})"


def _only_looks(process: psutil.Process) -> bool:
    """Whether the process is our own read-only git call, as from an open board, which must not block a prune."""
    with suppress(psutil.AccessDenied):
        words = process.cmdline()  # Empty as it exits.
        return process.name() == "git" and (not words or (words[1:2] == ["-C"] and bool(_LOOKS & set(words[3:4]))))
    return False


def open_cases(root: Path, work: Work, worktrees: Sequence[Worktree]) -> Found:
    found = load_cases(root, [tree for tree in worktrees if not tree.missing])
    for case in found.items:
        ours = case.task.lower() == work.task.lower() or work.assignment(case.assignment)
        if case.open and (ours or case.path.startswith(f"{work.worktree}/")):
            yield "case", case.id
    if doubts := [*found.unseen, *(str(bad.error) for bad in found.invalid)]:
        raise OverseerError(f"a case that can't be read may be this task's: {doubts[0]}")
