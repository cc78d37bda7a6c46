"""A status in words, for any screen. Every result is plain text, and says so where data is stale or missing."""

import os
import shlex
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from lab.text import count
from lab.usage import Context, Total, clock
from observe.model import Agent, LabStatus, Need, ProjectStatus, Pulls, TaskCounts, WorkStatus, agents_of

UNKNOWN = "unknown"


def age(since: float | None, now: float) -> str:
    if since is None:
        return "?"
    seconds = max(0, int(now - since))
    size, unit = next(each for each in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(seconds, 1) >= each[0])
    return f"{seconds // size}{unit}"


def command_from(here: Path, need: Need) -> str:
    """The need's command, as it can be typed in the root `here`."""
    return (
        need.command if need.cwd == here else f"(cd {shlex.quote(os.path.relpath(need.cwd, here))} && {need.command})"
    )


def agent_words(agent: Agent | None, now: float) -> str:
    if not agent:
        return UNKNOWN
    if agent.waits_until:
        return f"waits until {clock(agent.waits_until, now)}"
    state = "starting" if agent.starting and agent.state != "blocked" else agent.state.replace("_", " ")
    state = "failed" if agent.state == "idle" and agent.error else state
    state = "interrupted" if agent.interrupted else state
    return f"{state} {age(agent.since, now)}" if agent.live else state


def has_overseer(project: ProjectStatus) -> bool:
    return not project.agent or project.agent.state != "not_started"


def agents_words(project: ProjectStatus, now: float) -> str:
    """Word a project's overseer, if it has ever had one, and its other agents."""
    working = sum(agent.live for agent in agents_of(None, project.work or ()))
    parts = [agent_words(project.agent, now)] * has_overseer(project) + [f"{working} at work"] * bool(working)
    return ", ".join(parts) or "none"


def unpushed_words(project: ProjectStatus) -> list[str]:
    return [
        f"{project.id}: {base} is {count(ahead, 'commit')} ahead of its remote. `git push` publishes that."
        for base, ahead in project.unpushed.items()
    ]


def context_words(agent: Agent | None) -> str:
    """Say how full an agent's conversation is, or return an empty string if its harness has not said."""
    return str(Context(agent.context, agent.context_limit)) if agent and agent.context else ""


def cost_words(cost: Total | None) -> str:
    return str(cost) if cost else ""


def spending_notes(roots: Iterable[ProjectStatus], now: float) -> list[tuple[str, bool]]:
    """Return a sentence on each day's budget, each task's that is low and each limit, and whether it is a warning."""
    notes = {}
    for each in roots:
        for budget in each.budgets:
            if budget.low or not budget.task:
                owner = "The lab" if budget.scope == "lab" else " ".join(filter(None, (each.id, budget.task)))
                warning = ": 80% or more" if budget.low else ""
                until = f". It waits until {clock(budget.until, now)}" if budget.until else ""
                notes[f"{owner} {budget.used_words}{warning}{until}."] = budget.low or budget.spent
        notes |= {f"T{limit.reason(now)[1:]}.": True for limit in each.limits}
    return list(notes.items())


def task_words(tasks: TaskCounts | None) -> str:
    if not tasks:
        return UNKNOWN
    parts = [f"{number} {status}" for status, number in tasks.by_status.items()]
    notes = [
        f"{number} {what}" for what, number in (("ready", tasks.ready), ("uncommitted", tasks.uncommitted)) if number
    ]
    notes += [] if tasks.complete else ["some unreadable"]
    listed = ", ".join(parts) or ("none" if tasks.complete else UNKNOWN)
    return f"{listed} ({', '.join(notes)})" if notes else listed


def eyes_words(project: ProjectStatus) -> str:
    if not (eyes := project.eyes):
        return UNKNOWN
    return "held" if eyes.running and eyes.breaker else "on" if eyes.running else "off" if eyes.enabled else "disabled"


def pending_words(project: ProjectStatus) -> str:
    if project.pending is None:
        return "?"
    return str(project.pending) if project.eyes and project.eyes.running else f"{project.pending} (stale)"


def pull_words(pulls: Pulls) -> str:
    unfinished = sum(pull.state in ("open", "draft") for pull in pulls.items)
    if pulls.freshness == "unknown":
        return f"{unfinished}+?" if unfinished else "?"
    return str(unfinished) if pulls.freshness == "fresh" else f"{unfinished} (stale)"


def work_words(work: WorkStatus) -> str:
    waiting = f", waits until {clock(work.waits_until, time.time())}" if work.waits_until else ""
    return _progress_words(work) + waiting


def _progress_words(work: WorkStatus) -> str:
    if work.phase == "taken":
        return "taken over by you"
    if not (now := work.current):
        return work.phase.replace("_", " ") if work.autopilot else "planned"
    if (shipping := work.shipping) and shipping.stage != "rework":
        return shipping.stage.replace("_", " ") + (f": {shipping.step}" if shipping.stage.startswith("step") else "")
    if now.role == "assembly":
        return "checking the whole"
    agent = f", {now.agent.state if now.coworker == 'live' else now.coworker}" if now.agent else ""
    return f"{now.role} #{now.attempt} {now.progress.replace('_', ' ')}{agent}"


def line(status: LabStatus) -> str:
    """Summarise a lab for tmux's status bar. It holds only counts, so nothing in it can be read as a format."""
    severities: Counter[str] = Counter(need.severity for need in status.needs)
    parts = [count(severities[noun], noun) for noun in ("blocker", "failure") if severities[noun]]
    parts += [f"{severities['missing_data']} unknown"] if severities["missing_data"] else []
    agents = [agent for each in status.roots for agent in agents_of(each.agent, each.work or ()) if agent.live]
    working = sum(agent.state == "working" for agent in agents)
    parts.append(f"{working}/{len(agents)} working" if agents else "no agents")
    parts += ["paused"] if any(each.paused is not None for each in status.roots) else []
    return f"overseer: {', '.join(parts)}"
