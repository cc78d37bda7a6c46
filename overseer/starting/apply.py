"""Launch or reuse an overseer for each target, and wait for all their first turns at once."""

import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from lab import membership, runs
from lab.agents.launch import launch
from lab.agents.receipts import Receipt, await_receipts, first_prompt_awaited
from lab.capacity.budgets import refuse_if_spent
from lab.errors import OverseerError, describe
from lab.runs import Run
from lab.runs.courier import redact
from lab.runs.process_table import LiveAgent, live_agents
from lab.runs.state import read_state
from lab.system.files import allow_open_files
from lab.system.installation import was_reinstalled
from lab.terminal import Pane, Terminal, TerminalError, terminal, workspace_name
from overseer.starting.plan import Open, Refuse, Reuse, plan
from overseer.starting.prompts import first_prompt
from overseer.starting.recovery import HOOKED_HARNESSES
from overseer.starting.reports import Report, planned
from overseer.starting.resuming import NOT_RESUMED, Beginning, begin
from overseer.starting.targets import Target

_HANGUP_SECONDS = 5
_ABOUT_A_KEY = re.compile(r"\b40[13]\b|key|auth|log ?in", re.IGNORECASE)


@dataclass(frozen=True)
class _Launched:
    """A live run, with the id of the first prompt whose receipt will complete its report."""

    report: Report
    run: Run
    message_id: str


def start_all(targets: Sequence[Target], fresh: bool) -> Iterator[tuple[Target, Report]]:
    """Yield each target's report as soon as it is known."""
    outcomes = _launch_all(targets, fresh) if targets else {}
    launched = {index: outcome for index, outcome in outcomes.items() if isinstance(outcome, _Launched)}
    yield from ((targets[index], outcome) for index, outcome in outcomes.items() if isinstance(outcome, Report))

    died_resuming = {}
    for index, receipt in await_receipts({index: (agent.run, agent.message_id) for index, agent in launched.items()}):
        target, agent = targets[index], launched[index]
        if agent.run.resume and receipt.state.agent == "dead" and not receipt.message.accepted:
            died_resuming[target.root] = agent.report
        else:
            yield target, _conclude(target, agent, receipt)
    if died_resuming:
        for target, report in start_all([target for target in targets if target.root in died_resuming], fresh=True):
            replaced = died_resuming[target.root].replaced_pane
            yield target, replace(report, replaced_pane=replaced, message=f"{NOT_RESUMED} {report.message}".strip())


def _launch_all(targets: Sequence[Target], fresh: bool) -> dict[int, _Launched | Report]:
    """Plan and launch every target while holding all their locks. The caller awaits receipts after they are freed."""
    allow_open_files(2 * len(targets) + 100)  # Each project takes a lock and a pipe.
    tmux = terminal()
    outcomes: dict[int, _Launched | Report] = {}
    with ExitStack() as locks:
        # Always in sorted order, so that two starts cannot deadlock.
        for index in sorted(range(len(targets)), key=lambda index: targets[index].root):
            try:
                locks.enter_context(runs.hold_seat(targets[index].root))
            except (OverseerError, OSError) as error:
                outcomes[index] = _blocked(targets[index], describe(error))
        try:
            panes = tmux.panes()
            live = live_agents()
            beginnings = {}
            hangup_deadline = time.monotonic() + _HANGUP_SECONDS
            for index, target in enumerate(targets):
                if index not in outcomes:
                    step = _step(target, tmux, panes, live, fresh, hangup_deadline)
                    if isinstance(step, Beginning):
                        beginnings[index] = step
                    else:
                        outcomes[index] = step
            launched = launch(tmux, [beginning.order for beginning in beginnings.values()], panes)
            for (index, beginning), run in zip(beginnings.items(), launched, strict=True):
                outcomes[index] = _started(targets[index], beginning, run)
        except TerminalError as error:
            outcomes = {index: _blocked(target, str(error)) for index, target in enumerate(targets)} | outcomes
    return outcomes


def _step(
    target: Target,
    tmux: Terminal,
    panes: Sequence[Pane],
    live: Sequence[LiveAgent],
    fresh: bool,
    hangup_deadline: float,
) -> Beginning | _Launched | Report:
    workspace = target.workspace or tmux.callers_workspace(panes) or workspace_name(target.root.name)
    try:
        if target.lab:
            membership.join(target.root, target.lab)
        run = runs.latest(target.root)
        if run and _outlives_its_pane(run, panes, hangup_deadline):
            remedy = f"End it with `{command_for('stop', target)}`."
            return _blocked(target, f"its overseer (pid {run.process.pid}) lives on without a pane. {remedy}")
        match plan(target.root, workspace, run, run.process.alive() if run else False, panes):
            case Refuse(reason):
                return _blocked(target, reason)
            case Reuse(owner, pane):
                return _reuse(target, owner, pane, live)
            case Open() if any(each.seat == runs.OVERSEER for each in runs.unrecorded(target.root, live)):
                return _reuse(target, None, None, live)  # It is on another tmux server, or in a terminal.
            case Open(replaces):
                refuse_if_spent(target.root, runs.OVERSEER)
                beginning = begin(target, fresh)
                return replace(beginning, order=replace(beginning.order, workspace=workspace, replaces=replaces))
    except (OverseerError, OSError) as error:
        return _blocked(target, describe(error))


def _outlives_its_pane(run: Run, panes: Sequence[Pane], deadline: float) -> bool:
    """Whether the agent still runs although its pane is gone. It gets until `deadline` to exit after a hangup."""
    if run.foreground or not run.process.alive():
        return False
    if not panes or panes[0].server != run.server:
        panes = terminal(run.server).panes()
    if any(pane.pid == run.process.pid for pane in panes):
        return False
    while run.process.alive() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(run.process.alive())


def _reuse(target: Target, run: Run | None, pane: Pane | None, live: Sequence[LiveAgent]) -> _Launched | Report:
    report = replace(planned(target), status="reused", message="")
    if pane:
        report = replace(report, workspace=pane.workspace, pane=pane.id)
    restart = command_for("start --restart", target)
    if not run:
        message = f"Its run folder was deleted, so it can be neither confirmed nor woken. Run `{restart}`."
        return replace(report, prompt_failed=True, message=message)

    notes = []
    if not pane:
        report = replace(report, workspace=run.workspace, pane=None if run.foreground else run.pane)
        notes.append(f"It runs {'in the foreground' if run.foreground else f'on the tmux server {run.server}'}.")
    reinstalled = any(agent.folder == run.folder and was_reinstalled(agent.path) for agent in live)
    if reinstalled and run.harness in HOOKED_HARNESSES:
        message = f"Its hooks run an installation of Overseer that is gone. Run `{restart}`."
        return replace(report, status="blocked", drift=["installation"], message=message)
    if run.harness:
        changed = {
            "profile": run.profile_digest != target.agent.digest,
            "guide": run.guide_digest != target.guide.digest,
        }
        drift = [name for name in changed if changed[name]]
        report = replace(report, agent=run.harness, profile=run.profile, drift=drift)
    if report.drift:
        notes.append(f"Its {' and '.join(report.drift)} changed since it started: `{restart}` applies that.")
    report = replace(report, message=" ".join(notes))

    prompt, timeout = first_prompt(target, resumed=bool(run.resume)), target.settings.config.start.first_turn_timeout
    return _Launched(report, run, first_prompt_awaited(run, prompt, timeout))


def _started(target: Target, beginning: Beginning, run: Run | OverseerError) -> _Launched | Report:
    if not isinstance(run, Run):
        return _blocked(target, str(run))
    report = replace(
        planned(target),
        status="started",
        workspace=run.workspace,
        pane=run.pane,
        replaced_pane=next((pane.id for pane in beginning.order.replaces), None),
        message=beginning.note,
    )
    return _Launched(report, run, next(iter(read_state(run).messages)))


def _conclude(target: Target, agent: _Launched, receipt: Receipt) -> Report:
    report, state = agent.report, receipt.state
    problem = redact(receipt.problem, {**os.environ, **target.agent.env}).rstrip(".")
    attach = command_for("attach", target)
    notes = []
    if state.agent == "dead":
        report = replace(report, status="blocked")
        notes.append(f"{problem}. Fix the cause, then start again.")
    elif state.first_turn == "failed":
        notes.append(f"The first turn failed: {problem}. Fix the cause, then start again to repeat the prompt.")
        if _ABOUT_A_KEY.search(problem):
            restart = command_for("start --restart", target)
            notes.append(f"A key that is wrong or missing in the agent's environment needs a restart: `{restart}`.")
    elif problem:
        notes.append(f"The first turn is unconfirmed: {problem}. See it with `{attach}`.")
    elif state.agent == "blocked":
        notes.append(f"A dialog awaits a person: {state.detail}. See it with `{attach}`.")
    elif state.agent == "unknown":
        notes.append(f"Its state is unknown: {state.detail or 'it has stopped signalling'}. See it with `{attach}`.")

    resumed = bool(agent.run.resume) and state.resumed is not False and receipt.message.accepted
    if report.status == "started" and agent.run.resume and receipt.message.accepted:
        notes.append("It resumed its conversation." if resumed else NOT_RESUMED)
    message = " ".join(filter(None, (*notes, report.message)))
    failed = state.first_turn != "confirmed"
    return replace(report, first_turn=state.first_turn, prompt_failed=failed, resumed=resumed, message=message)


def command_for(verb: str, target: Target) -> str:
    """Return the `overseer VERB` command for this target, as typed in the folder where the start ran."""
    name = target.id or ("." if verb.endswith("--restart") else "")
    return f"overseer {verb} {shlex.quote(name)}" if name else f"overseer {verb}"


def _blocked(target: Target, message: str) -> Report:
    return replace(planned(target), status="blocked", message=message)
