"""What needs a person, and what they should run."""

import shlex
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.roots import SETTINGS_FILE
from lab.settings import Settings
from lab.settings.trust import digest
from lab.system.stamps import modified_at
from lab.tasks.outside import source_of
from lab.tasks.task import FINISHED
from lab.text import count, one_line
from lab.work.handovers import halted_at
from observe.model import Agent, EyesStatus, Need, Place, WorkStatus
from observe.reading import Reading
from observe.status.causes import by_fault


def of_cases(place: Place, cases: Iterable[Case]) -> Iterator[Need]:
    for case in cases:
        awaited = case.secret_run is None or case.secret_run.state == "waiting"
        if case.open and not case.answer and case.type != "report" and awaited:
            kind = "secret" if case.secret else "approval" if case.kind == "approval" else "question"
            summary = case.title + (" (with a suggestion)" if case.suggestion else "")
            subject = case.page.text("plan") or (case.task if case.page.text("head") else "")
            words = ("approve", subject) if kind == "approval" and subject else ("hitl", "answer", case.id)
            yield place.need(kind, case.id, asked_at(case), summary, shlex.join(["overseer", *words]))


def asked_at(case: Case) -> float | None:
    return _time_in(case, "created_at")


def answered_at(case: Case) -> float | None:
    return _time_in(case, "answered_at")


def _time_in(case: Case, field: str) -> float | None:
    """Read a time from the front matter. For a case written by hand, the file's own time stands in."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(case.page.fields.get(field))).timestamp()
    return modified_at(case.path)


def of_overseer(place: Place, agent: Agent, eyes: EyesStatus | None) -> Iterator[Need]:
    listed = place.lab not in (None, place.root)
    start = "overseer start" + (" --reconcile" if listed else "" if place.lab else " --scope project")
    if agent.state == "dead":
        summary = "the overseer has died" + (" with no first turn" if agent.first_turn == "failed" else "")
        yield place.need("dead", agent.seat, agent.since, summary, start, episode=agent.run, cwd=place.lab)
    elif agent.live and agent.first_turn == "failed" and agent.state != "blocked" and not _retried(agent, eyes):
        summary = f"the overseer's first turn failed: {agent.error}"
        again = "overseer start --scope lab" if place.lab == place.root else start
        yield place.need("first_turn", agent.seat, agent.since, summary, again, episode=agent.run, cwd=place.lab)
    elif agent.live:
        yield from _of_live_agent(place, agent, "the overseer", "overseer attach", eyes)


def _retried(agent: Agent, eyes: EyesStatus | None) -> bool:
    return (agent.retry or agent.interrupted) and eyes is not None and eyes.running


def _of_live_agent(place: Place, agent: Agent, who: str, attach: str, eyes: EyesStatus | None) -> Iterator[Need]:
    def need(kind: str, summary: str, episode: object = None, command: str = attach) -> Need:
        return place.need(kind, agent.seat, agent.since, summary, command, episode=[agent.run, episode])

    breaker = eyes.breaker if eyes and eyes.breaker and eyes.breaker["seat"] == agent.seat else None
    if breaker and breaker["kind"] not in ("backoff", "usd", "limit"):
        until = f", until {breaker['until']}" if breaker["until"] else ""
        summary = f"the wakes of {who} are held{until}: {breaker['reason']}"
        yield need("breaker", summary, breaker["kind"], "overseer eyes resume")
    if agent.state == "blocked":
        yield need("dialog", f"a dialog of {who} awaits a person: {agent.detail}", agent.detail)
    elif agent.waits_until or agent.interrupted:  # A limit is only a wait, and a budget has a need of its own.
        return
    elif _retried(agent, eyes) or (breaker and breaker["kind"] == "backoff"):
        # One need for the whole outage, although the breaker closes for each new try.
        summary = f"Overseer is backing off and will try {who} again: {breaker['reason'] if breaker else agent.error}"
        yield need("breaker", summary, "backoff", "overseer eyes resume")
    elif agent.first_turn == "failed":
        yield need("first_turn", f"the first turn of {who} failed: {agent.error}")
    elif agent.error and agent.state == "idle" and not (breaker and breaker["kind"] == "error"):
        yield need("turn_failed", f"a turn of {who} failed: {agent.error}")
    elif not agent.starting and (agent.state == "unknown" or agent.first_turn == "unconfirmed"):
        lacking = "state" if agent.first_turn == "confirmed" else "first turn"
        yield need("unconfirmed", f"the {lacking} of {who} is not confirmed: {agent.detail or 'it gave no receipt'}")


def of_silence(place: Place, overseer: Agent, max_silence: float) -> Iterator[Need]:
    if overseer.state == "working" and overseer.since and time.time() > overseer.since + max_silence:
        summary = "the overseer has been working with no sign of life for longer than work.max_silence"
        yield place.need("silent", overseer.seat, overseer.since, summary, "overseer attach", episode=overseer.run)


def of_work(place: Place, work: WorkStatus, eyes: EyesStatus | None) -> Iterator[Need]:
    """The life cycle's own need for the task, and those of its agent."""
    now = work.current
    if now and now.agent and now.agent.live:
        who = f"the {now.role} of {work.task}"
        yield from _of_live_agent(place, now.agent, who, f"overseer attach {shlex.quote(now.id)}", eyes)
    if work.autopilot and eyes and not eyes.running and not halted_at(place.root):
        yield standstill(place)
    if not (work.need and work.command) or (work.task_status in (*FINISHED, "archived") and not work.autopilot):
        return
    if work.need == "halted":  # One need for all its tasks, and for a whole lab.
        yield place.home.need("halted", "", work.since, work.reason, "overseer run")
        return
    if work.need in ("base_red", "launch_failed"):  # One need for all the tasks that it holds up.
        yield place.need(work.need, str(work.awaited), work.since, work.reason, work.command)
        return
    ship = work.shipping
    episode = [ship.step_runs, ship.detail] if ship and ship.stage != "rework" else now.id if now else None
    episode = None if work.need == "dependency" else episode
    summary = f"{work.task}: {work.reason}"
    yield place.need(work.need, work.task, work.since, summary, work.command, episode=episode)


def of_dependencies(place: Place, tasks: Reading) -> Iterator[tuple[str, Need]]:
    """Yield each cancelled task that a pending one waits for, with a need: that one will never start by itself."""
    facts = {row.facts["id"].lower(): row.facts for row in tasks.rows if row.key.startswith("task:")}
    for task in facts.values():
        if task["status"] != "pending" or task["parked"] or task["dependencies_met"] is not False:
            continue
        for name, holder in (dict.fromkeys(task["dependencies"], task["id"]) | task.get("inherited", {})).items():
            needed = facts.get(name.lower())
            if needed and needed["status"] in FINISHED - {"done"}:
                summary = f"{holder}: Its dependency {needed['id']} is {needed['status']}, not done."
                command = f"overseer task update {shlex.quote(holder)} --drop-dependency {shlex.quote(needed['id'])}"
                since = modified_at(place.root / needed["path"])
                yield needed["id"], place.need("dependency", holder, since, summary, command)


def of_eyes(place: Place, eyes: EyesStatus, agents: Iterable[Agent], told: Iterable[str]) -> Iterator[Need]:
    """Yield the needs about the eyes themselves. `told` are the faults that have a need of their own."""
    if not eyes.running and eyes.enabled and any(agent.live and not agent.starting for agent in agents):
        yield place.home.need(
            "eyes", "", None, "the background process is not running, so no agent is woken", "overseer eyes start"
        )
    for error in eyes.errors:
        if not any(fault in error for fault in told):
            yield place.need("eyes", error, None, f"the background process reports: {error}", "overseer eyes status")


def of_readings(place: Place, readings: Mapping[str, Reading], changed_at: Mapping[str, float]) -> Iterator[Need]:
    told = set()  # One cause, such as a store that cannot be read, is one need.
    for name, reading in readings.items():
        if (fault := reading.fault) and fault.error not in told:
            told.add(fault.error)
            since, summary = changed_at.get(f"source-health:{name}"), f"{name} ({fault.kind}): {fault.error}"
            yield place.need("degraded", name, since, summary, "overseer doctor", episode=fault.kind)
        for first, *others in by_fault(reading.rows):
            also = f" `overseer observe` lists {count(len(others), 'more file')} with this fault." if others else ""
            summary = one_line(f"{first.facts['path']}: {first.summary}", 500 - len(also))
            yield of_file(place, place.root / first.facts["path"], summary + also)
        for row in reading.rows:
            if row.open and row.facts.get("unapproved"):
                task, since = row.facts["id"], modified_at(place.root / row.facts["path"])
                command = f"overseer approve {shlex.quote(task)}"
                summary = f"{task} came from {source_of(row.facts['issue'])}: {row.facts['title']}"
                yield place.need("intake", task, since, summary, command)


def of_file(place: Place, path: Path, summary: str, episode: object = None) -> Need:
    command = f"${{EDITOR:-vi}} {shlex.quote(str(path).removeprefix(f'{place.root}/'))}"
    return place.need("invalid", str(path), modified_at(path), summary, command, episode=episode)


def standstill(place: Place) -> Need:
    return place.home.need(
        "eyes", "", None, "Overseer's background process is not running, so work stands still", "overseer run"
    )


def of_settings(place: Place, error: OverseerError | OSError) -> Need:
    return of_file(place, Path(getattr(error, "path", None) or place.root / SETTINGS_FILE), describe(error))


def of_trust(place: Place, settings: Settings) -> Iterator[Need]:
    if error := settings.awaiting_trust:
        since, episode = modified_at(place.root / SETTINGS_FILE), digest(settings.in_force.waiting)
        yield place.need("untrusted", str(SETTINGS_FILE), since, error.cause, "overseer trust", episode=episode)
