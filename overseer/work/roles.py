"""Who plays a role for a task, and what they are told."""

import os
from dataclasses import dataclass, replace

from lab.agents.guides import Guide, named_guide
from lab.agents.profiles import Agent
from lab.lifecycle.choosing import choose, follows_failure
from lab.lifecycle.scene import Scene, why_critical
from lab.settings import Settings
from lab.tasks import PRIVATE
from lab.tasks.task import Task
from lab.usage import Limit
from lab.work import ASSEMBLY, REVIEWER, Assignment, Work


@dataclass(frozen=True)
class Casting:
    agent: Agent
    guide: Guide
    reason: str
    """Why this profile, if it is not simply the role's own."""
    limit: Limit | None = None
    """The subscription's limit that the launch must wait for."""


def cast(settings: Settings, role: str, task: Task, work: Work | None = None) -> Casting:
    """Choose the agent and the guide for a role. With `work`, it is for the role's newest assignment there."""
    if role == ASSEMBLY and task.store == PRIVATE:  # No agent plays it, but it is of no use without a reviewer.
        role = REVIEWER
    newest = next((each for each in reversed(work.assignments) if each.role == role), None) if work else None
    after_failure = bool(work and newest and follows_failure(work, newest))
    critical = why_critical(task, settings.config.work.critical_paths)
    choice = choose(settings, role, critical, after_failure, Scene(settings).limits)
    return Casting(choice.agent, named_guide(f"roles/{role}", settings.root), choice.reason, choice.limit)


def planned_from(work: Work, role: str, reason: str = "") -> Work:
    """Return `work` with one new assignment for `role` and each role after it, in place of those only planned."""
    kept = [each for each in work.assignments if each.state != "planned"]
    for name in work.roles[work.roles.index(role) :] if role in work.roles else (role, *work.roles):
        attempt = sum(each.role == name for each in kept) + 1
        kept.append(Assignment(f"{name}-{work.key}-{attempt}", name, attempt, os.urandom(4).hex(), reason=reason))
        reason = ""
    return replace(work, assignments=tuple(kept), shipment=replace(work.shipment, cancelled=False))
