"""`plan try`: the checkout of a plan's branch, made ready for a person."""

from pathlib import Path

from lab import jobs
from lab.errors import OverseerError
from lab.hosts.calls import anywhere
from lab.plans import part_task
from lab.plans.reach import part_root
from lab.settings import Settings, load_settings
from lab.system import git
from lab.work import Work, hold_work, load_work
from overseer.work import trials, worktree


@anywhere
def checkout_of(home: Path, project: str, plan: str, dry_run: bool) -> tuple[Path, str | None]:
    """The part's checkout, prepared unless this is a dry run, and its head."""
    root = part_root(home, project)
    work = part_of(root, plan) if dry_run else prepared_checkout(load_settings(root), plan)
    return work.worktree, git.commit_of(root, f"refs/heads/{work.branch}")


def part_of(root: Path, plan: str) -> Work:
    work = load_work(root, part_task(plan))
    if not work:
        raise OverseerError(f"the plan {plan} has no branch yet", f"See `overseer plan show {plan}`")
    if work.pruned or work.shipment.merged:
        raise OverseerError(f"the plan {plan} is merged into {work.base}, or has no branch any more")
    return work


def prepared_checkout(settings: Settings, plan: str) -> Work:
    """Wait until the plan's worktree is on its branch and `setup` has run there."""
    root, again = settings.root, True
    while True:
        with hold_work(root, part_task(plan)):
            work = part_of(root, plan)
            ready: Work | jobs.Job | None = next(
                (j for j in jobs.all_jobs(root, work.key) if j.status == "running"), None
            )
            if not ready:
                trials.leave_trial(root, work)
                ready, again = worktree.prepare(settings, work, again), False
        if isinstance(ready, Work):
            return ready
        jobs.wait(ready)
