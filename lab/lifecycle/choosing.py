"""Which profile plays a role: its own, the one for a critical task or a retry, or the fallback of one at its limit."""

from collections.abc import Iterator
from dataclasses import dataclass

from lab import membership
from lab.agents.profiles import Agent, inherits_profile, named_agent, overseer_agent
from lab.settings import Settings, load_settings
from lab.settings.sections import Role
from lab.usage import Limit
from lab.usage.limits import Limits
from lab.work import Assignment, Work


@dataclass(frozen=True)
class Choice:
    agent: Agent
    reason: str
    """Why it is not simply the role's own profile."""
    limit: Limit | None = None
    """If this profile and all its fallbacks are at their limits: the one that ends first."""


def follows_failure(work: Work, assignment: Assignment) -> bool:
    """Whether an earlier attempt by the same role had to be repeated through its own fault."""
    return any(
        each.role == assignment.role and each.attempt < assignment.attempt and not each.excused for each in work.begun
    )


def choose(settings: Settings, role: str, critical: str, after_failure: bool, limits: Limits) -> Choice:
    """Choose a role's profile, passing over those at a subscription's limit.

    `critical` says why the task is critical, if it is.
    """
    owner, first = _first_choice(settings, role, critical, after_failure)
    met: list[Limit] = []
    for agent in _with_fallbacks(owner, first.agent):
        limit = limits.get((agent.name, agent.profile.harness))
        if not limit:
            because = [f"{first.agent.name} is at its subscription's limit"] if met else []
            return Choice(agent, "; ".join(filter(None, [first.reason, *because])))
        met.append(limit)
    return Choice(first.agent, first.reason, min(met, key=lambda each: each.until))


def _first_choice(settings: Settings, role: str, critical: str, after_failure: bool) -> tuple[Settings, Choice]:
    """Choose a role's profile before any fallback, and return it with the settings that define it."""
    chosen = settings.config.roles.get(role) or Role()

    def named(key: str) -> Agent:
        return named_agent(settings, getattr(chosen, key), ("roles", role, key))

    # Resolved at the first attempt too, so that a typo shows in the evening and not at night.
    for_retry = named("retry_profile") if chosen.retry_profile else None
    if critical and chosen.critical_profile:
        return settings, Choice(named("critical_profile"), critical)
    if for_retry and after_failure:
        return settings, Choice(for_retry, "an earlier attempt failed")
    reason = critical and f"{critical}, but roles.{role} has no critical_profile"
    if chosen.profile:
        return settings, Choice(named("profile"), reason)
    lab = membership.lab_of(settings.root)
    owner = load_settings(lab) if lab and inherits_profile(settings) else settings
    return owner, Choice(overseer_agent(owner), reason)


def _with_fallbacks(settings: Settings, agent: Agent) -> Iterator[Agent]:
    """Two profiles may name each other."""
    seen = set()
    while agent.name not in seen:
        yield agent
        seen.add(agent.name)
        if agent.profile.fallback:
            agent = named_agent(settings, agent.profile.fallback, ("profiles", agent.name, "fallback"))
