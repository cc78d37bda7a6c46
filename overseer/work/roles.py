"""Who plays a role for a task, and what they are told."""

import os
from dataclasses import replace

from lab.agents.guides import named_guide
from lab.lifecycle.choosing import Choice, choose, follows_failure
from lab.lifecycle.scene import Scene, why_critical
from lab.settings import Settings
from lab.tasks import PRIVATE
from lab.tasks.task import Task
from lab.work import ASSEMBLY, REVIEWER, Assignment, Work


def cast(settings: Settings, role: str, task: Task, work: Work | None = None) -> Choice:
    """Choose the agent for a role, which must have a guide. With `work`, it is for the role's newest assignment."""
    if role == ASSEMBLY and task.store == PRIVATE:  # No agent plays it, but it is of no use without a reviewer.
        role = REVIEWER
    newest = next((each for each in reversed(work.assignments) if each.role == role), None) if work else None
    after_failure = bool(work and newest and follows_failure(work, newest))
    critical = why_critical(task, settings.config.work.critical_paths)
    choice = choose(settings, role, critical, after_failure, Scene(settings).limits)
    named_guide(f"roles/{role}", settings.root)
    return choice


def planned_from(work: Work, role: str, reason: str = "") -> Work:
    """Return `work` with one new assignment for `role` and each role after it, in place of those only planned."""
    kept = list(work.begun)
    for name in work.roles[work.roles.index(role) :] if role in work.roles else (role, *work.roles):
        attempt = sum(each.role == name for each in kept) + 1
        kept.append(Assignment(f"{name}-{work.key}-{attempt}", name, attempt, os.urandom(4).hex(), reason=reason))
        reason = ""
    return replace(work, assignments=tuple(kept), shipment=replace(work.shipment, cancelled=False))
