"""Sending each agent its wakes and retries, and recording their receipts."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Connection

from lab import runs
from lab.runs import Run, fold, messages, requests
from lab.runs.state import RunState, note_death, read_state
from lab.settings.sections import Eyes
from lab.system.files import Busy, is_locked
from lab.work.finished import open_seats
from observe.ledger import breakers, holds, journal, rows
from observe.ledger.breakers import Breaker
from observe.ledger.database import log, peek, use
from observe.ledger.holds import breaker_of
from observe.ledger.journal import MAX_NAMED, Wake
from observe.ledger.pending import described, muted
from observe.ledger.records import hush_file
from observe.ledger.rows import Change
from observe.reading import Reading
from overseer.daemon import spending
from overseer.daemon.wake_text import TASKS, wake_text

_BULK = 5 * MAX_NAMED  # More changed tasks than this, as after an import, are counted and not named.
_URGENT = ("hitl:", "deadline:", "session:", "source-health:")
_SEAT_BUSY_SECONDS = 0.2
_HELD_INTERVALS = 4  # Another project can end a hold early, which makes no event in this one.
_AFTER_BUDGET = (
    "Overseer: your last turn was interrupted because a budget was spent, and now there is more. Carry on from where "
    "you stopped, and repeat nothing that is already done."
)
_CARRY_ON = (
    "Overseer: your last turn was cut short by an error of the model. Carry on from where you stopped, and repeat "
    "nothing that is already done. `overseer observe --pending` lists what you have not acknowledged."
)


@dataclass(frozen=True)
class Visit:
    """What the eyes last saw of one agent."""

    run: Run
    state: RunState
    breaker: Breaker | None = None
    again_at: float = math.inf
    """The wall time at which to look again, although no file has changed."""


def visit(
    run: Run, config: Eyes, readings: Mapping[str, Reading], settled: bool, seen: RunState | None, now: float
) -> Visit:
    """Send the seat's latest run at most one message.

    No wake goes out unless the root's changes have `settled`, and the run's state is as it was `seen` before the
    sources last caught up. Otherwise the wake could miss what the agent did at the end of its turn.
    """
    # Both before the ledger, so that it has all that was noted while the agent worked or a start ran.
    wakes_paused = run.seat == runs.OVERSEER and is_locked(hush_file(run.root))
    state = read_state(run)
    fold.save_checkpoint(run.folder)
    spending.record(run, state, seen, now)

    def plan(db: Connection) -> tuple[Breaker | None, list[Change]]:
        _take_receipts(db, run, state)
        unheard = rows.pending(db, run.seat, run.id) if settled and state.agent == "idle" else []
        due = [change for change in unheard if not muted(change, config.mute)]
        return breaker_of(db, run.seat, state, config.max_wakes_per_hour, now), due

    breaker, due = use(run.root, plan)
    times = [message.due for message in state.waiting] + [(breaker and breaker.until) or math.inf]
    result = Visit(run, state, breaker, min((at for at in times if at > now), default=math.inf))
    if state.agent == "dead" or run.stopped:
        return result
    if state.agent == "working" and (spent := spending.interrupt_if_spent(run, state)):
        return replace(result, breaker=spent)
    stranded = [message.sent.id for message in state.waiting if messages.stranded(run.folder, message.sent.id)]
    free = state.agent == "idle" and not state.waiting and not (breaker and breaker.kind != "budget")
    again = _second_attempt(run, state) if free else None
    wake = free and due and not breaker and state.first_turn == "confirmed"
    if not (stranded or again or wake):
        compact_at = spending.compact_if_full(run, state, config, now) if free and not due else math.inf
        return replace(result, again_at=min(result.again_at, compact_at))
    if hold := holds.hold(run, state, now):
        return Visit(run, state, hold, min(hold.until or math.inf, now + _HELD_INTERVALS * config.interval))
    if not (stranded or again):
        if wakes_paused:
            return Visit(run, state, breaker, now + _SEAT_BUSY_SECONDS)
        if state != seen:
            return Visit(run, state, breaker, now)
    try:
        with runs.hold_seat(run.root, run.seat, timeout=0):
            if read_state(run) != state:
                raise Busy("the run has moved on")
            if stranded:
                messages.deliver(run.folder, stranded[0])
            elif again:
                cause = "an interrupt" if requests.was_interrupted(run, state) else "an error"
                log(run.root, f"Trying the {run.seat}'s turn again after {cause}.")
                messages.send(run.folder, *again)
            else:
                _wake(run, due, readings, now)
    except Busy:
        return Visit(run, state, breaker, now + _SEAT_BUSY_SECONDS)
    return result


def _wake(run: Run, due: Sequence[Change], readings: Mapping[str, Reading], now: float) -> None:
    def record(db: Connection) -> tuple[Wake, list[Change]]:
        named, backlog = _choose(due, rows.from_first_look(db, due))
        changes = [*named, *backlog]
        wake = Wake(messages.new_id(run.folder), run.seat, run.id, now, "waiting", "", changes, len(due) - len(changes))
        journal.add_wake(db, wake)
        return wake, named

    # Recorded first: one that was never sent is withdrawn, while one that was never recorded would be sent twice.
    wake, named = use(run.root, record)
    text = wake_text(wake.id, described(named, readings), wake.more, len(wake.changes) - len(named), run.seat)
    messages.send(run.folder, text, breakers.WAKE, message_id=wake.id)


def _choose(due: Sequence[Change], from_first_look: Collection[str]) -> tuple[list[Change], list[Change]]:
    """Return the changes that a wake names, and the tasks that it only counts. Any others make the next wake."""
    ranked = sorted(due, key=lambda each: (not each.key.startswith(_URGENT), each.key.startswith(TASKS), each.number))
    named = sorted(ranked[:MAX_NAMED], key=lambda each: (not each.key.startswith(_URGENT), each.number))
    tasks = [each for each in ranked[MAX_NAMED:] if each.key.startswith(TASKS)]
    return named, tasks if len(tasks) > _BULK else [each for each in tasks if each.key in from_first_look]


def _second_attempt(run: Run, state: RunState) -> tuple[str, str] | None:
    """Return the text and kind of the message to send after an error or an interrupt, if there is one."""
    if requests.was_interrupted(run, state):
        first = None if state.first_turn == "confirmed" else messages.kept_text(run.folder, messages.FIRST)
        return (first, messages.FIRST) if first else (_AFTER_BUDGET, breakers.CARRY_ON)
    for message in breakers.to_repeat(state):
        text = messages.kept_text(run.folder, message.sent.kind)
        if text:
            return text, message.sent.kind
    return (_CARRY_ON, breakers.CARRY_ON) if state.first_turn == "confirmed" and breakers.cut_short(state) else None


def _take_receipts(db: Connection, run: Run, state: RunState) -> None:
    for wake in journal.undecided(db, run.seat, run.id):
        earlier = None if wake.run == run.id else runs.load(run.folder.with_name(wake.run))
        message = (read_state(earlier) if earlier else state).messages.get(wake.id)
        if not message:
            journal.withdraw(db, wake)
        elif message.status != wake.status:
            journal.conclude(db, wake, message.status, message.reason)


def visit_all(
    root: Path, config: Eyes, readings: Mapping[str, Reading], settled: bool, before: Mapping[str, Visit]
) -> tuple[dict[str, Visit], list[Exception]]:
    """Call `visit` for each agent of open work that is not known to be dead. A failure for one holds up no other."""
    agents, errors = {}, []
    seats = {*open_seats(root), *(seat for seat, last in before.items() if last.state.agent != "dead")}
    if not before:  # Work may have finished while no eyes ran, with a wake still undecided.
        seats.update(wake.seat for wake in peek(root, journal.waiting, list[Wake]()))
    for seat in sorted(seats):
        try:
            run, last = runs.latest(root, seat), before.get(seat)
            if last and last.run == run and last.state.agent == "dead":
                agents[seat] = Visit(last.run, last.state)
            elif run:
                agents[seat] = visit(run, config, readings, settled, last.state if last else None, time.time())
                if last and last.run == run and agents[seat].state.agent == "dead":
                    note_death(run)
        except Exception as error:
            errors.append(error)
            agents |= {seat: before[seat]} if seat in before else {}
    return agents, errors
