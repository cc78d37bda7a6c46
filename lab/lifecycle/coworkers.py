"""What comes next while a task goes through its roles. Nothing here reads or writes."""

import math
from dataclasses import replace

from lab.lifecycle import steering, steps
from lab.lifecycle.blame import on_failed_launch
from lab.lifecycle.decisions import Ask, Decision, Do, Phase, Wait, WaitsFor
from lab.lifecycle.reports import judge_report
from lab.lifecycle.steps import Step
from lab.lifecycle.view import Coworker, View
from lab.plans import part_task
from lab.settings.sections import Config
from lab.usage import dollars
from lab.work import REVIEWER, Assignment, Work
from lab.work.findings import REFUTER

IDLE_SECONDS = 3
"""How long a coworker may be idle with no report before its reminder, and again before a new attempt."""
NEWS_SECONDS = 15
"""How long it may take to hear that a dependency on another machine was handed over together with this task."""
MOST_EXCUSED = 40
"""After this many assignments that spent no attempt, all do: no loop may be free for ever."""


def attempts_used(work: Work, role: str) -> int:
    """How many of the role's assignments count against `work.max_attempts`, without any that is only planned."""
    excused = [each.id for each in work.assignments if each.excused][:MOST_EXCUSED]
    begun = [each for each in work.begun if each.role == role]
    return max((each.attempt for each in begun), default=0) - sum(each.id in excused for each in begun)


def is_spent(work: Work, role: str, config: Config) -> bool:
    """Whether one more attempt by this role would be past the limit."""
    return attempts_used(work, role) >= config.work.max_attempts + work.extra_attempts


def decide_launch(view: View, config: Config, now: float) -> Decision:
    """Decide for a task whose next coworker has yet to be reserved, or whose work has not begun."""
    work = view.work
    current = work.current if work and not work.pruned else None
    upcoming = work.upcoming if work and not work.pruned else None
    step = steps.Launch(again=True) if current and upcoming else steps.Begin(again=True)
    phase: Phase = "rework" if current and upcoming and upcoming.reason else "queued"
    phase = "reviewing" if upcoming and upcoming.role == REFUTER else phase
    if work and upcoming and is_spent(work, upcoming.role, config):
        return _spent(work, phase, upcoming.reason)
    if view.notes.plan and view.task == part_task(view.notes.plan) and not view.part:
        # Only a migrated part can lack its order. It would look like any task, and get a worker.
        return Wait(phase, "Its plan's order has yet to be saved.", "dependency", until=now + NEWS_SECONDS)
    if view.part and view.part.unmade:
        return Do(phase, "Its branch and its tasks are to be made.", steps.MakeTasks())
    waiting = _over_budget(view, phase) or _blocked(view, phase, step, now) or _held(view, phase, step)
    if waiting:
        return waiting
    if view.launch_hold:
        return on_failed_launch(view.launch_hold, phase)
    failed_setup = view.setup if upcoming and upcoming.reserved_at and view.setup else None
    if failed_setup and failed_setup.status == "failed" and not view.handover:
        return Ask("setup", f"Its setup failed: {failed_setup.trouble}", "overseer", step, "work_failed")
    return Do(phase, f"Its {upcoming.role} can be launched." if upcoming else "It can start.", step)


def _blocked(view: View, phase: Phase, step: Step, now: float) -> Decision | None:
    if not view.facts:
        return None
    if view.facts.barred:
        return Wait("blocked", f"{view.facts.barred}.", "captain", step)
    rank = {"hopeless": 0, "idle": 1, "moving": 2}
    blocker = min(view.facts.blockers, key=lambda each: (rank[each.state], each.distant), default=None)
    if not blocker:
        return None
    reason = f"{blocker.reason[0].upper()}{blocker.reason[1:]}."
    if blocker.state == "hopeless":
        otherwise = ("--set", "parent=") if blocker.holder else ("--status", "cancelled")
        drop = steps.EditTask(("--drop-dependency", blocker.task) if blocker.task else otherwise, blocker.holder)
        return Ask(phase, reason, "captain", drop, "dependency", awaited=blocker.task)
    if blocker.state == "idle" and view.handover:
        heard_by = view.handover.at + NEWS_SECONDS
        if blocker.distant and view.handover.at <= now < heard_by:
            return Wait(phase, reason, "dependency", step, heard_by)
        reason, run = f"{reason} Nobody has started it.", steps.Run(blocker.task)
        return Ask(phase, reason, "dependency", run, "dependency", awaited=blocker.task)
    return Wait(phase, reason, "dependency", step)


def _held(view: View, phase: Phase, step: Step) -> Wait | None:
    if not view.holds:
        return None
    hold = max(view.holds, key=lambda each: each.until)
    waits_for: WaitsFor = "captain" if hold.until == math.inf else "time" if hold.until else "slot"
    return Wait(phase, _sentence(hold.reason), waits_for, step, hold.until)


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _over_budget(view: View, phase: Phase) -> Ask | None:
    budget = next((each for each in view.budgets if each.task), None)
    if not budget:
        return None
    reason = f"It has spent its budget of {dollars(budget.limit)} ({budget.setting}). Its files are kept."
    return Ask(phase, reason, "captain", steps.Retry(), "budget_spent")


def _held_at_work(view: View, role: str, coworker: Coworker, phase: Phase, now: float) -> Decision | None:
    """While a budget or a subscription's limit holds the coworker, it is sent nothing. Only a fallback replaces it."""
    if over := _over_budget(view, phase):
        if not (view.handover and coworker.alive) or coworker.working:
            return over
        idle_until = coworker.active_at + IDLE_SECONDS
        if coworker.active_at <= now < idle_until:
            return replace(over, until=idle_until)
        return Do(phase, f"{over.reason} Its coworker can give up its slot.", steps.Stop(), meanwhile=over)
    if view.budgets:
        day = max(view.budgets, key=lambda each: each.until or math.inf)
        return Wait(phase, _sentence(day.spent_reason), "time" if day.until else "captain", until=day.until or math.inf)
    if view.handover and view.limit and view.fallback and _can_be_relieved(coworker):
        idle_until = coworker.active_at + IDLE_SECONDS
        if coworker.alive and not coworker.outage and coworker.active_at <= now < idle_until:
            return Wait(phase, _sentence(view.limit.reason(now)), "time", until=idle_until)
        told = f"The last {role} met its subscription's limit midway. Carry on from the files as it left them."
        step = steps.NewAttempt(role, told, excused=True, takes_over=True)
        return Do(phase, f"{_sentence(view.limit.reason(now))} {view.fallback} takes over.", step)
    # The autopilot replaces one that has exited, on the fallback if there is one.
    if view.limit and not coworker.working and (coworker.alive or (not view.handover and coworker.outage)):
        return Wait(phase, _sentence(view.limit.reason(now)), "time", until=view.limit.until)
    return None


def _can_be_relieved(coworker: Coworker) -> bool:
    stopped_by_someone = coworker.stopped_at and not coworker.interrupted
    return not (coworker.working or coworker.question or stopped_by_someone or coworker.failed_launch)


def _spent(work: Work, phase: Phase, why: str) -> Ask:
    current = work.current
    why = (current.failure if current else "") or why
    since = current.ended_at if current else None
    return Ask(phase, f"Its attempts are spent: {why}", "captain", steps.Retry(), "attempts_spent", since)


def decide_reserved(view: View, config: Config, now: float) -> Decision | None:
    """Decide for a launch that is under way, as `work-on` finishes it; None if there is none."""
    if not (view.work and view.work.reserved) or view.coworker:
        return None
    running = view.setup if view.setup and view.setup.status == "running" else None
    return _preparing(view) if running else Do("setup", "Its coworker can be launched.", steps.Begin())


def decide_roles(view: View, work: Work, config: Config, now: float) -> Decision:
    """Decide for a task that has a current assignment, and whose roles have not all succeeded."""
    current = work.current
    assert current
    if view.progress in ("reported", "verifying", "checked"):
        return judge_report(view, work, current, config)
    if current.state == "reserved":
        if view.coworker:
            return _at_work(view, work, current, view.coworker, config, now)
        return _preparing(view)
    if work.upcoming:
        return decide_launch(view, config, now)
    if is_spent(work, current.role, config):
        return _spent(work, "failed", "")
    reason, handover = f"Its {current.role} failed: {current.failure}", view.handover
    if handover and (handover.renewed_at > (current.ended_at or now) or steering.has_unread(view, current)):
        return Do("rework", reason, steps.NewAttempt(current.role, f"The last attempt failed: {current.failure}"))
    step = steps.Run() if handover and not view.has_overseer else steps.NewAttempt(current.role)
    return Ask("failed", reason, "overseer", step, "work_failed", current.ended_at)


def _preparing(view: View) -> Decision:
    setup = view.setup
    if view.progress == "preparing":
        reason = f"Its setup is running. Its log is {setup.log}." if setup else "Its worktree is being made."
        return Wait("setup", reason, "job", until=0, job=setup)
    if view.progress == "setup_failed" and setup and not view.handover:
        return Ask("setup", f"Its setup failed: {setup.trouble}", "overseer", steps.Begin(), "work_failed")
    lost = view.handover is not None and setup is not None and setup.status == "lost"
    return Do("setup", "Its coworker can be launched.", steps.Begin(again=lost))


def _at_work(view: View, work: Work, current: Assignment, coworker: Coworker, config: Config, now: float) -> Decision:
    phase: Phase = "reviewing" if current.role in (REVIEWER, REFUTER) else "working"
    who, condition, attach = f"Its {current.role}", coworker.condition, steps.Attach(current.id)
    since = condition.since or now
    held = _held_at_work(view, current.role, coworker, phase, now)
    if held and (isinstance(held, Ask | Do) or condition.status not in ("blocked", "unknown")):
        return held
    news = _news(view, current, coworker)
    if condition.status == "stale" and not (news and coworker.alive):
        return _without_report(view, work, current, coworker, phase, config, now)
    if coworker.failed_turn and not coworker.outage and view.handover and view.handover.renewed_at > since:
        step = steps.NewAttempt(current.role, "The model failed in the last attempt.", excused=True)
        return Do(phase, f"{who} is started afresh, since {condition.detail}.", step)
    permission = next((case for case in view.cases if case.permission and case.open and not case.answer), None)
    if permission:
        reason = f"{who} waits for a permission in the case {permission.id}."
        return Ask(phase, reason, "captain", steps.Answer(permission.id), None, since)
    if condition.status in ("blocked", "unknown"):
        return Ask(phase, f"{who} is {condition.status}: {condition.detail}.", "captain", attach, None, since)
    if news:
        what = "an edit to its task" if isinstance(news, steps.TellEdit) else "a message"
        return Do(phase, f"{who} has yet to hear of {what}.", news)
    if coworker.awaits_answer and coworker.question:
        return _question(phase, current, coworker)
    if coworker.outage:
        return Wait(phase, f"{who} waits out an error of its model: {condition.detail}.", "time")
    silent_at = max(since, coworker.active_at) + config.work.max_silence
    if now >= silent_at:
        reason = f"{who} has given no sign of life for longer than work.max_silence."
        return Ask(phase, reason, "captain", attach, "silent", since)
    return Wait(phase, f"{who} {current.id} is at work.", "agent", until=min(silent_at, coworker.due_at))


def _news(view: View, current: Assignment, coworker: Coworker) -> steps.Tell | None:
    known, facts = coworker.told or current.asked, view.facts
    if facts and not facts.unapproved and known and known != facts.spec_hash and facts.spec_hash:
        return steps.TellEdit(facts.spec_hash)
    given = max(current.heard, coworker.steered)
    return steps.TellMessages(given) if given < len(view.notes.messages) else None


def _question(phase: Phase, current: Assignment, coworker: Coworker) -> Ask:
    reason = f"Its {current.role} has asked the case {coworker.question}."
    return Ask(phase, reason, "captain", steps.Answer(coworker.question), None, until=coworker.due_at)


def _without_report(
    view: View, work: Work, current: Assignment, coworker: Coworker, phase: Phase, config: Config, now: float
) -> Decision:
    """The coworker is idle or gone, and has not reported."""
    condition, handover = coworker.condition, view.handover
    reason, since = f"Its {current.role} is stale: {condition.detail}.", condition.since or now
    excused = not coworker.alive and (coworker.interrupted or coworker.outage or bool(coworker.failed_launch))
    told = f"The last attempt gave no report: {condition.detail}. Its files are as it left them."
    if handover and not coworker.alive:
        if coworker.question:
            return _question(phase, current, coworker)
        if coworker.failed_launch and view.launch_hold:
            return on_failed_launch(view.launch_hold, phase)
        if coworker.stopped_at and not coworker.interrupted:
            if coworker.stopped_at >= handover.renewed_at:
                return Ask(phase, reason, "captain", steps.Run(), "stale", coworker.stopped_at)
            excused = True
        if excused and coworker.session:
            resume = steps.Resume(coworker.session)
            if view.launch_hold:
                return on_failed_launch(view.launch_hold, phase)
            return _held(view, phase, resume) or Do(phase, f"Its {current.role} can carry on where it was.", resume)
    elif handover:
        if since <= now < since + IDLE_SECONDS:
            return Wait(phase, f"Its {current.role} is idle.", "agent", until=since + IDLE_SECONDS)
        if not coworker.reminded:
            return Do(phase, reason, steps.Remind())
    if is_spent(work, current.role, config) and not (
        excused and sum(each.excused for each in work.assignments) < MOST_EXCUSED
    ):
        return _spent(work, phase, condition.detail)
    step = steps.NewAttempt(current.role, told, excused=excused)
    return Do(phase, reason, step) if handover else Ask(phase, reason, "overseer", step, "stale", since)
