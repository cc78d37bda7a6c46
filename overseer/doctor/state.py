"""Agents that died, are stuck or are out of date, and records that no longer match what exists."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lab import membership, runs
from lab.errors import OverseerError
from lab.repair import consequence, damaged_records, set_aside_records
from lab.roots import is_lab
from lab.runs.process_table import LiveAgent, live_agents
from lab.runs.state import read_state
from lab.system.files import DamagedRecord
from lab.system.installation import broken_shims, was_reinstalled
from lab.terminal import Pane, TerminalError, terminal, workspace_name
from lab.topology import load_topology
from overseer.doctor.finding import Finding, failure
from overseer.starting.apply import command_for
from overseer.starting.plan import Refuse, Reuse, plan
from overseer.starting.recovery import HOOKED_HARNESSES
from overseer.starting.targets import Target


def examine(root: Path, targets: Mapping[str, Target]) -> Iterator[Finding]:
    panes: Sequence[Pane] = ()
    with suppress(TerminalError):  # That is a finding of its own, and a run's record needs no tmux.
        panes = terminal().panes()
    live = live_agents()
    for shim in broken_shims():
        if any(str(shim.parent) in agent.path.split(os.pathsep) for agent in live):
            message = f"{shim}, the `overseer` of running agents, is empty or names an installation that is gone."
            yield Finding("state", "", "error", message, "Run `overseer start`, which rewrites it.")
    for name, target in targets.items():
        try:
            yield from _records(name, target.root)
            yield from _affected_agents(name, target.root, live)
            yield _overseer(name, target, panes)
        except (OverseerError, OSError) as error:
            yield failure("state", name, error)
    try:
        yield from _left_running(root)
    except (OverseerError, OSError) as error:
        yield failure("state", "(lab)", error)


def _records(name: str, root: Path) -> Iterator[Finding]:
    for path in damaged_records(root):
        yield failure("state", name, DamagedRecord(path))
    for path in set_aside_records(root):
        yield Finding("state", name, "warning", f"A damaged record was set aside as {path}.", consequence(path))


def _affected_agents(name: str, root: Path, live: Sequence[LiveAgent]) -> Iterator[Finding]:
    """Name the agents that have lost their record or their installation."""
    for agent in runs.unrecorded(root, live):
        message = f"The agent {agent.seat} runs (pid {agent.process.pid}), but its record was deleted."
        yield Finding("state", name, "warning", message, f"Run `overseer stop --all` in {root}, then start again.")
    for agent in live:
        run = runs.load(agent.folder) if agent.belongs_to(root) and was_reinstalled(agent.path) else None
        if run and run.harness in HOOKED_HARNESSES:
            message = f"The hooks of the agent {agent.seat} run an installation of Overseer that is gone."
            yield Finding("state", name, "error", message, f"Run `overseer stop --all` in {root}, then start again.")


def _overseer(name: str, target: Target, panes: Sequence[Pane]) -> Finding:
    def warning(message: str, remedy: str) -> Finding:
        return Finding("state", name, "warning", message, remedy)

    run = runs.latest(target.root)
    workspace = target.workspace or workspace_name(target.root.name)
    step = plan(target.root, workspace, run, run.process.alive() if run else False, panes)
    start = f"overseer start {'--reconcile' if target.id else f'--scope {target.scope}'}"
    attach, restart = command_for("attach", target), command_for("start --restart", target)
    if isinstance(step, Refuse):
        return Finding("state", name, "error", f"It cannot be started: {step.reason}", f"Then run `{start}`.")
    if isinstance(step, Reuse) and not step.run:
        return warning("Its agent runs, but its run folder was deleted, so it cannot be woken.", f"Run `{restart}`.")
    if not run:
        return Finding("state", name, "ok", "not started")
    state = read_state(run)
    if state.agent == "dead":
        if run.stopped or run.foreground:  # Quitting is how a person ends the agent in their own terminal.
            return Finding("state", name, "ok", "stopped")
        return warning("Its agent has exited.", f"Run `{start}`.")
    if state.agent == "blocked":
        return warning(f"A dialog awaits a person: {state.detail}.", f"Answer it: `{attach}`.")
    if state.error:
        return warning(f"Its last turn failed: {state.error.detail}.", f"See it with `{attach}`, and mend the cause.")
    if state.first_turn != "confirmed":
        return warning(f"Its first turn is {state.first_turn}.", f"`{start}` says why.")
    if state.agent == "unknown":
        return warning(f"Its state is unknown: {state.detail or 'it is not signalling'}.", f"See it with `{attach}`.")
    if run.harness and (run.profile_digest, run.guide_digest) != (target.agent.digest, target.guide.digest):
        return warning("Its profile or guide changed since it started.", f"`{restart}` applies that.")
    return Finding("state", name, "ok", state.agent)


def _left_running(lab: Path) -> Iterator[Finding]:
    members = membership.members(lab) if is_lab(lab) else {}
    if not members:
        return
    listed = {project.root for project in load_topology(lab)}
    for root, name in members.items():
        if root not in listed and (run := runs.latest(root)) and run.process.alive() is not False:
            message = f"It is no longer listed, but its agent still runs in {root}."
            yield Finding("state", name, "warning", message, f"Run `overseer stop {shlex.quote(name)}`.")
