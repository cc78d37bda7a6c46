"""Starting `verify` on a task's candidate, unless that tree has passed already. The caller holds the task's work."""

from lab import jobs
from lab.lifecycle.assignments import verify_name
from lab.sandbox import layout
from lab.settings import Settings
from lab.system import git
from lab.system.environment import caller_environment
from lab.verifying import slots
from lab.verifying.results import load_result
from lab.work import Work
from lab.work.flags import Inspection
from overseer.work.confining import start_check

_NOBODY = {f"GIT_{who}_{what}": "Overseer" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def start_verify(settings: Settings, work: Work, found: Inspection) -> jobs.Job:
    root, config = settings.root, settings.config.work
    name, event = f"{verify_name(config.verify, found.head)}-{found.check}", f"verify on {found.head[:8]}"
    known = load_result(root, found.check)
    if known and known.passed and (not known.tests or load_result(root, found.base_check)):
        return jobs.note_passed(root, work.key, name, config.verify, f"This very tree has passed: see {known.log}")
    refs = dict.fromkeys((f"refs/heads/{work.base}", f"refs/remotes/origin/{work.base}"), found.start)
    with slots.claimed(root) as (slot, lock):
        order = {"slot": slot.folder, "commit": _commit_of(settings, found), "base": found.start, "refs": refs}
        order |= {"check": found.check, "base_check": found.base_check, "copy": config.copy_, "setup": config.setup}
        order["guard"] = layout.checkout_variables(settings, root, slot.folder, caller_environment())
        place = layout.Workplace(slot.checkout, (), own_git=slot.folder)
        runner = jobs.Runner("lab.verifying.runner", order, lock)
        return start_check(settings, work, name, config.verify, event, place, runner)


def _commit_of(settings: Settings, found: Inspection) -> str:
    """Return the head if that is the candidate, and else a merge that is made only to be checked out."""
    if git.git(settings.root, "rev-parse", f"{found.head}^{{tree}}") == found.tree:
        return found.head
    options = ("--no-gpg-sign", "-p", found.start, "-p", found.head, "-m", "The merge to verify", found.tree)
    return git.output(settings.root, git.run(settings.root, "commit-tree", *options, more_env=_NOBODY))
