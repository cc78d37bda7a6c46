"""The operations behind `overseer start`: one project, a whole lab, or the lab's agent in this terminal."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lab import membership, runs
from lab.agents.launch import become, find_program
from lab.errors import OverseerError, describe
from lab.roots import is_lab, label
from lab.runs.process_table import live_agents
from lab.settings import Settings
from lab.terminal import TerminalError, terminal
from lab.text import count
from lab.topology import Project, load_topology, whole_topology
from overseer.eyes.arming import Arming, arm, arming, enabled, home_of
from overseer.starting.apply import start_all
from overseer.starting.hosts import starting_on_hosts
from overseer.starting.plan import Open, Refuse, plan
from overseer.starting.recovery import recover
from overseer.starting.reports import LabReport, Report, blocked, planned
from overseer.starting.resuming import begin
from overseer.starting.targets import Target, lab_target, listed_target, lone_target
from overseer.starting.watching import note_reported, pausing_wakes, reports_known, with_eyes


@dataclass(frozen=True)
class Options:
    dry_run: bool = False
    fresh: bool = False
    warn: Callable[[str], object] = lambda warning: None
    progress: Callable[[Sequence[Target], Sequence[Report]], object] = lambda targets, finished: None
    """Called at the beginning, and again as each overseer's report becomes known."""


def start_project(settings: Settings, options: Options) -> Report:
    return start_one(lone_target(settings), options)


def start_one(target: Target, options: Options) -> Report:
    if not options.dry_run:
        terminal().check()
        recover({target.root: target.lab}, options.warn)
    watched = target.settings.config.eyes.enabled and (not target.lab or enabled(target.lab))
    return _start([target], options, target.lab or home_of(target.root), watched)[1][0]


def start_lab(settings: Settings, options: Options, own: Target | None = None) -> LabReport:
    """Start the overseer of each listed project that lacks one, and the lab's `own` agent if it is given."""
    if settings.bar:
        raise settings.bar
    lab, everyone = settings.root, whole_topology(settings.root)
    projects = [project for project in everyone if not project.host]
    if not options.dry_run:
        terminal().check()
        roots = {project.root: lab for project in projects if project.root and not project.problem}
        recover({lab: None, **roots}, options.warn)
    targets = [own] if own else []
    reports: dict[str | None, Report] = {}
    for project in projects:
        try:
            targets.append(listed_target(project, settings))
        except (OverseerError, OSError) as error:
            refusal = blocked(project.root, describe(error))
            reports[project.id] = replace(refusal, id=project.id, workspace=project.workspace)
    unlisted = [] if options.dry_run else _update_members(lab, projects)
    watched = settings.config.eyes.enabled and not options.dry_run
    with (
        pausing_wakes(lab) if watched else nullcontext(),
        starting_on_hosts(lab, everyone, options.dry_run, options.fresh) as remote,
    ):
        known_reports = reports_known(lab, everyone) if watched else {}
        eyes, started = _start(targets, options, lab, watched)
        reports |= {report.id: report for report in (*started, *remote(options.warn))}
        listed = [reports[project.id] for project in everyone]
        if watched:
            note_reported(lab, everyone, listed, reports.get(None), known_reports)
    return _lab_report(lab, reports.get(None), listed, unlisted, options.dry_run, eyes)


def become_lab_agent(settings: Settings, options: Options) -> LabReport:
    """Replace this process with the lab's agent. It returns only from a dry run."""
    root, target = settings.root, lab_target(settings, foreground=True)
    if is_lab(root):
        load_topology(root)
    else:
        options.warn(f"{root} lists no projects. For this project alone, use `overseer start --scope project`.")
    if options.dry_run:
        return (
            start_lab(settings, options, target) if is_lab(root) else _lab_report(root, planned(target), [], [], True)
        )
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        remedy = "Use `overseer start --reconcile` for the projects, or `overseer start --scope lab` to run it in tmux"
        raise OverseerError("the lab's agent needs a terminal", remedy)
    find_program(target.agent)
    recover({root: None}, options.warn)
    panes = []
    with suppress(TerminalError):  # This form needs no tmux: the run record covers an agent in any pane.
        panes = terminal().panes()
    with runs.hold_seat(root):
        if any(agent.seat == runs.OVERSEER for agent in runs.unrecorded(root, live_agents())):
            raise OverseerError("this lab's agent runs on, but its record was deleted", "Run `overseer stop` first")
        run = runs.latest(root)
        step = plan(root, "", run, run.process.alive() if run else False, panes)
        if isinstance(step, Refuse):
            raise OverseerError(step.reason)
        if not isinstance(step, Open):
            raise OverseerError(
                "this lab's agent is already running", "Use `overseer attach`, or `overseer stop` first"
            )
        beginning = begin(target, options.fresh)
        if beginning.note:
            options.warn(beginning.note)
        eyes = arm(root)
        if eyes.failed:
            options.warn(eyes.message)
        become(beginning.order)


def _start(
    targets: Sequence[Target], options: Options, home: Path, watched: bool
) -> tuple[Arming | None, list[Report]]:
    """Start the targets. If `watched`, also start the eyes of `home`, while the first turns run."""
    for target in targets:
        for warning in target.settings.warnings:
            options.warn(warning)
    if options.dry_run:
        return None, [planned(target) for target in targets]
    finished: list[Report] = []
    options.progress(targets, finished)
    with arming(home, caller_first=is_lab(home)) if watched else nullcontext() as attempt:
        for _, report in start_all(targets, options.fresh):
            finished.append(report)
            options.progress(targets, finished)
        return with_eyes(attempt, targets, finished)


def _update_members(lab: Path, projects: Iterable[Project]) -> list[dict[str, str]]:
    """Save the lab's list of projects, and return those that were removed from it but still run."""
    listed = {project.root: project.id for project in projects if project.root and not project.problem}
    running = {}
    for root, name in membership.members(lab).items():
        if root not in listed:
            with suppress(OverseerError, OSError):  # A fault in a former project must not stop the start.
                membership.leave(root, lab)
                run = runs.latest(root)
                if run and run.process.alive() is not False:
                    running[root] = name
    membership.save_members(lab, listed | running)
    return [{"id": name, "root": str(root)} for root, name in running.items()]


def _lab_report(
    lab: Path,
    own: Report | None,
    projects: Sequence[Report],
    unlisted: Sequence[dict[str, str]],
    dry_run: bool,
    eyes: Arming | None = None,
) -> LabReport:
    good = sum(report.ready for report in projects)
    notes = [f"{good} of {count(len(projects), 'project')} {'can start' if dry_run else 'ready'}."]
    if own and not own.ready:
        notes.append("The lab's own agent is not ready.")
    notes += [f"'{left['id']}' is no longer listed, and was left running in {left['root']}." for left in unlisted]
    if eyes and eyes.enabled:
        notes.append(eyes.message or "The background process is running.")
    ready = good == len(projects) and (own is None or own.ready) and not (eyes and eyes.failed)
    report = LabReport(
        status="dry_run" if dry_run else "ready" if ready else "partial",
        root=lab,
        label=label(lab),
        projects=projects,
        count=len(projects),
        unlisted=unlisted,
        eyes=eyes,
        message=" ".join(notes),
    )
    if not own:
        return report
    shown = {name: getattr(own, name) for name in ("workspace", "pane", "first_turn", "prompt_failed")}
    return replace(report, overseer=own, **shown)
