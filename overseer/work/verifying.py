"""Starting `verify` on a task's candidate, unless that tree has passed already. The caller holds the task's work."""

from lab import jobs
from lab.lifecycle.assignments import verify_name
from lab.repository import merges
from lab.sandbox import layout
from lab.settings import Settings
from lab.system import git
from lab.system.environment import caller_environment
from lab.verifying import slots
from lab.verifying.results import load_result
from lab.work import Work
from lab.work.flags import Inspection
from overseer.work.confining import start_check


def start_verify(settings: Settings, work: Work, found: Inspection, again: bool = False, commit: str = "") -> jobs.Job:
    """With `again`, a base that was red is verified anew. `commit` has the tree, for a caller that has made one."""
    root, config = settings.root, settings.config.work
    name, event = f"{verify_name(config.verify, found.head)}-{found.check}", f"verify on {found.head[:8]}"
    known = load_result(root, found.check)
    if known and known.passed and (not known.tests or load_result(root, found.base_check)):
        return jobs.note_passed(root, work.key, name, config.verify, f"This very tree has passed: see {known.log}")
    refs = dict.fromkeys((f"refs/heads/{work.base}", f"refs/remotes/origin/{work.base}"), found.start)
    with slots.claimed(root) as (slot, lock):
        order = {"slot": slot.folder, "commit": commit or _commit_of(settings, found), "base": found.start}
        order |= {"refs": refs, "again": again}
        order |= {"check": found.check, "base_check": found.base_check, "copy": config.copy_, "setup": config.setup}
        order["guard"] = layout.checkout_variables(settings, root, slot.folder, caller_environment())
        place = layout.Workplace(slot.checkout, (), own_git=slot.folder)
        runner = jobs.Runner("lab.verifying.runner", order, lock)
        return start_check(settings, work, name, config.verify, event, place, runner)


def _commit_of(settings: Settings, found: Inspection) -> str:
    """Return the head if that is the candidate, and else a merge that is made only to be checked out."""
    if git.trees_of(settings.root, found.head) == [found.tree]:
        return found.head
    return merges.draft_commit(settings.root, found.tree, found.start, found.head)
