"""`doctor --deep`: running a project's copy, setup and verify in a worktree that is thrown away."""

import os
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.repository.worktrees import list_worktrees
from lab.roots import make_state_dir
from lab.settings import Settings
from lab.system import git
from lab.system.files import locked
from lab.text import one_line
from lab.work import Work, copying
from lab.work.checkout import changes, uncommitted
from overseer.doctor.finding import Finding, Status, failure
from overseer.work import base, hooks, worktree
from overseer.work.confining import start_check
from overseer.work.worktree import location

_NAME = "_doctor"
"""Of the worktree's folder and of its jobs."""


def examine(name: str, settings: Settings) -> list[Finding]:
    """Try the project's commands in a throwaway worktree.

    A trial that was killed leaves its worktree, which the next one removes.
    """
    root, folder = settings.root, location(settings, _NAME)[0]
    if not (settings.config.work.setup or settings.config.work.verify):
        return []
    findings: list[Finding] = []
    try:
        with locked(make_state_dir(root) / "doctor.lock", timeout=0):
            _remove(root, folder)
            if os.path.lexists(folder):
                raise OverseerError(f"{folder} exists, and Overseer has no record of making it", "Move it away")
            shutil.rmtree(jobs.jobs_dir(root, _NAME), ignore_errors=True)
            try:
                findings += (Finding("deep", name, *found) for found in _try(settings, folder))
            finally:
                _remove(root, folder)
    except (OverseerError, OSError) as error:
        findings.append(failure("deep", name, error))
    return findings


def _try(settings: Settings, folder: Path) -> Iterator[tuple[Status, str, str]]:
    root, config = settings.root, settings.config.work
    branch = base.base_branch(settings)
    try:
        commit = base.starting_point(settings, branch)
    except base.RemoteUnreachable as error:
        yield "warning", f"Work can only start offline: {error.cause}", "Check the remote, or pass --offline."
        commit = base.starting_point(settings, branch, offline=True)
    hooks.remember(root)
    with base.hold_git(root):
        worktree.add(settings, _NAME, "checkout", root, folder, ["--detach", str(folder), commit]).require(
            worktree.NOT_MADE
        )
    work = Work(_NAME, "", False, folder, None, branch, commit, ())
    copies = copying.plan(root, work, copying.matches(root, config.copy_))
    copying.apply(folder, copies)
    work = replace(work, copies={path: copy.digest for path, copy in copies.items()})

    for step, commands in (("setup", config.setup), ("verify", config.verify)):
        if not commands:
            continue
        began = time.monotonic()
        job = jobs.wait(start_check(settings, work, step, commands))
        where = f"on {branch} at {commit[:12]}"
        if job.status != "passed":
            said = one_line(job.last_lines(400).rpartition(f"$ {shlex.join(commands[-1])}")[2])
            yield "error", f"work.{step} failed {where}: {job.cause}. {said}".strip(), f"See {job.log}."
            return
        yield "ok", f"work.{step} passed {where} in {time.monotonic() - began:.0f} s", ""

    changed = [path for state, path in changes(folder) if state != "??"]
    if changed:
        message = f"The commands change tracked files, which voids a verification: {one_line(', '.join(changed), 300)}."
        yield "warning", message, "Commit what they write, or use their check-only options."
    left = [path for path in uncommitted(work, config.disposable) if path not in changed]
    if left:
        message = f"The commands leave files that git does not ignore: {one_line(', '.join(left), 300)}."
        yield "warning", message, "Commit them or add them to .gitignore, or they hold up reports and prune."


def _remove(root: Path, folder: Path) -> None:
    """Remove the trial's worktree, with all that still runs there and each hook that points into it."""
    checkout = jobs.latest(root, _NAME, "checkout")
    if not checkout:
        return
    jobs.wait(checkout)
    jobs.end_all(root, _NAME)
    if any(tree.path == folder for tree in list_worktrees(root)):
        hooks.release(root, folder)
        for inner, _, _ in os.walk(folder):  # Some package managers make their folders read-only.
            os.chmod(inner, 0o700)
        with base.hold_git(root):
            git.git(root, "worktree", "remove", "--force", "--force", str(folder), timeout=600)
    with suppress(OSError):  # It holds other worktrees.
        folder.parent.rmdir()
