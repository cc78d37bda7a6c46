"""Who plays a role for a task, and what they are told."""

import os
from dataclasses import dataclass, replace

from lab import membership
from lab.guides import Guide, named_guide
from lab.lifecycle.scene import why_critical
from lab.profiles import Agent, named_agent, overseer_agent
from lab.settings import Settings, load_settings
from lab.settings.sections import Role
from lab.tasks.task import Task
from lab.work import Assignment, Work

__all__ = ["why_critical"]


@dataclass(frozen=True)
class Casting:
    agent: Agent
    guide: Guide
    reason: str
    """Why this profile, for a critical task."""


def cast(settings: Settings, role: str, task: Task) -> Casting:
    chosen = settings.config.roles.get(role) or Role()
    reason = why_critical(task, settings.config.work.critical_paths)
    if reason and chosen.critical_profile:
        agent = named_agent(settings, chosen.critical_profile, ("roles", role, "critical_profile"))
    elif chosen.profile:
        agent = named_agent(settings, chosen.profile, ("roles", role, "profile"))
    else:
        lab = membership.lab_of(settings.root)
        agent = overseer_agent(settings, load_settings(lab) if lab else None)
    if reason and not chosen.critical_profile:
        reason += f", but roles.{role} has no critical_profile"
    return Casting(agent, named_guide(f"roles/{role}", settings.root), reason)


def planned_from(work: Work, role: str, reason: str = "") -> Work:
    """`work` with one new assignment for `role` and each role after it, in place of those only planned."""
    kept = [each for each in work.assignments if each.state != "planned"]
    for name in work.roles[work.roles.index(role) :] if role in work.roles else (role, *work.roles):
        attempt = sum(each.role == name for each in kept) + 1
        kept.append(Assignment(f"{name}-{work.key}-{attempt}", name, attempt, os.urandom(4).hex(), reason=reason))
        reason = ""
    return replace(work, assignments=tuple(kept), shipment=replace(work.shipment, cancelled=False, obstacle=""))
