"""Making a digest from the lab's status and its projects' records."""

import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab import state
from lab.cases import Case, load_cases
from lab.hosts.calls import anywhere, on_hosts
from lab.jobs import FLAKE
from lab.plans import part_task
from lab.remote_roots import host_of, is_satellite
from lab.roots import state_dir
from lab.settings.last_good import known_settings
from lab.system.files import names_in
from lab.text import one_line, short_hashes
from lab.usage import NO_MODEL, Spend, Total, store, total
from lab.usage.spending import read_usage
from lab.verifying.results import evidence_of
from lab.work import WORKER, Work, pruned_work, unpruned_work
from lab.work.errands import all_errands
from lab.work.findings import refuted
from lab.work.notes import load_notes
from observe.model import LabStatus, Need, PlanStatus, ProjectStatus, WorkStatus
from observe.status.checkouts import unpushed
from observe.status.plans import tree
from observe.status.reading import read_status
from observe.status.wording import command_from, unpushed_words
from overseer.addressing import lab_hosts, qualify
from overseer.digest import plans
from overseer.digest.hosts import with_hosts
from overseer.digest.model import Digest, Entry, Lane, Span
from overseer.problems import noting

FAILURES = frozenset(("attempts_spent", "work_failed", "stale", "silent", "step_failed", "step_unknown"))
"""The kinds of need that mean that a task has failed."""
_CASES = frozenset(("question", "approval", "secret"))
_LINE = 300


@dataclass
class _Root:
    """One project's records."""

    id: str
    root: Path
    here: Path
    """Where the digest was asked for."""
    statuses: Mapping[str, WorkStatus]
    works: Mapping[str, Work] = field(default_factory=dict)
    cases: Sequence[Case] = ()
    plans: Sequence[PlanStatus] = ()
    """Those submitted here that are open, or that ended since the digest's beginning."""
    outcomes: Mapping[str, str] = field(default_factory=dict)
    """Of its errands, by task. A planner's is left out, since its plan is shown."""
    spends: Sequence[Spend] = ()
    """Those since the digest's beginning."""
    costs: Mapping[str, Total] = field(default_factory=dict)
    flakes: int = 0
    unpushed: Sequence[str] = ()

    @property
    def prefix(self) -> str:
        return "" if self.root == self.here else self.id

    def name(self, task: str | None) -> str:
        return "/".join(filter(None, (self.prefix, task))) or self.id

    def entry(self, task: str | None, kind: str, reason: str, at: float | None, **more: Any) -> Entry:
        known = self.works.get(task or "") or self.statuses.get(task or "")
        pull = known.shipment.pull if isinstance(known, Work) else None
        has_evidence = task in self.works and kind != "assumption"
        return Entry(
            project=self.id,
            root=self.root,
            task=task,
            name=self.name(task),
            title=one_line(more.pop("title", known.title if known else ""), _LINE),
            reason=one_line(short_hashes(reason.replace(f"{self.root}/", "")), _LINE),
            at=at,
            kind=kind,
            url=pull.url or None if pull else None,
            cost=None if kind == "assumption" else self.costs.get((task or "").lower()),
            **(evidence_of(self.root, load_notes(self.root, str(task))).fields if has_evidence else {}),
            **more,
        )

    def plan_entry(self, plan: PlanStatus, kind: str, reason: str, at: float | None, **more: Any) -> Entry:
        entry = self.entry(None, kind, reason, at, title=plan.title, plan=plan.id, tree=tuple(tree(plan)), **more)
        return replace(entry, name=self.name(part_task(plan.id)), cost=plan.cost, **plan.evidence.fields)


def gather(here: Path, seconds: float, status: LabStatus | None = None) -> Digest:
    """Make the digest of a lab or a project for the last `seconds`. `status` is for a caller that has just read it."""
    own = _of_status(replace(status, at=time.time()), seconds) if status else gather_here(here, seconds)
    digest = with_hosts(own, on_hosts(here, lab_hosts(here), gather_here, seconds))
    digest = replace(
        digest,
        needs=tuple(sorted(digest.needs, key=lambda entry: entry.kind != "approval")),
        done=_by_time(digest.done),
        assumptions=_by_time(digest.assumptions),
        running=tuple(sorted(digest.running, key=lambda entry: entry.kind == "queued")),
        timeline=tuple(sorted(digest.timeline, key=lambda lane: lane.spans[0].began if lane.spans else digest.since)),
    )
    return plans.with_members_marked(digest)


@anywhere
def gather_here(here: Path, seconds: float) -> Digest:
    """Make this machine's share of the digest, which `gather` puts in order."""
    return _of_status(read_status(here, quick=True, hosts=False), seconds)


def _of_status(status: LabStatus, seconds: float) -> Digest:
    """What is on a host is left out."""
    here, since, problems = status.root, status.at - seconds, list[str]()
    roots = {
        each.root: _read(each, each.root, here, since, problems) for each in status.roots if each.root and not each.host
    }
    own = (need for need in status.needs if not host_of(need.root) and need.kind != "host_down")
    needs = [_need(roots.get(need.root) or _Root(need.project, need.root, here, {}), need) for need in own]
    waiting = {(entry.root, entry.task, entry.plan) for entry in needs}
    every = roots.values()
    running = [entry for root in every for entry in _running(root)]
    failed = [entry for entry in needs if entry.kind in FAILURES and entry.task]
    return Digest(
        root=here,
        since=since,
        at=status.at,
        needs=tuple(needs),
        done=tuple(entry for root in every for entry in (*_done(root, since), *_concluded(root, since))),
        assumptions=tuple(entry for root in every for entry in _assumptions(root, since)),
        running=tuple(entry for entry in running if (entry.root, entry.task, entry.plan) not in waiting),
        failed=(*failed, *_by_time(entry for root in every for entry in _cancelled(root, since))),
        cost=total(spend for root in every for spend in root.spends),
        timeline=tuple(lane for root in every for lane in _lanes(root, since)),
        problems=tuple(problems),
        cost_by_task=_totals((root.name(spend.task), spend) for root in every for spend in root.spends),
        cost_by_model=_totals((spend.model or NO_MODEL, spend) for root in every for spend in root.spends),
        unpushed=tuple(note for root in every for note in root.unpushed),
        flakes=sum(root.flakes for root in every),
    )


def _totals(spends: Iterable[tuple[str, Spend]]) -> tuple[tuple[str, Total], ...]:
    groups: dict[str, list[Spend]] = defaultdict(list)
    for name, spend in spends:
        groups[name].append(spend)
    return tuple((name, total(each)) for name, each in groups.items())


def _by_time(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: entry.at or 0))


def _read(project: ProjectStatus, path: Path, here: Path, since: float, problems: list[str]) -> _Root:
    """Read one root's records. A part that cannot be read is added to `problems`, and hides no other."""
    root = _Root(project.id, path, here, {work.task: work for work in project.work or ()}, plans=project.plans)
    if project.problem:
        problems.append(f"{project.id} is left out: {project.problem}")
        return root
    with noting(problems, f"What {project.id} has done may be missing: "):
        root.works = {work.task: work for work in (*unpruned_work(path), *pruned_work(path, since))}
        root.flakes = len(state.query(path, "SELECT 1 FROM events WHERE kind = ? AND at >= ?", FLAKE, since))
        root.unpushed = unpushed_words(replace(project, unpushed=unpushed(known_settings(path))))
        root.outcomes = {each.task: each.outcome for each in all_errands(path) if each.kind != "plan"}
        root.plans = [*root.plans, *plans.ended_since(path, since)]
        root.cases = load_cases(path, ()).items  # Overseer writes its cases in the root, not in a worktree.
    with noting(problems, f"The cost of {project.id} is left out: "):
        if names_in(state_dir(path) / "runs") or store.usage_dir(path).exists():
            root.spends, root.costs = _usage(path, since)
    return root


def _usage(root: Path, since: float) -> tuple[list[Spend], dict[str, Total]]:
    settings = known_settings(root)
    spends = read_usage(settings).spends
    by_task: dict[str, list[Spend]] = defaultdict(list)
    for spend in spends:
        if spend.task:
            by_task[spend.task.lower()].append(spend)
    recent = read_usage(settings, since).spends if any(spend.at >= since for spend in spends) else []
    return recent, {task: total(parts) for task, parts in by_task.items()}


def _need(root: _Root, need: Need) -> Entry:
    case = next((each for each in root.cases if each.id == need.subject), None) if need.kind in _CASES else None
    plan = next((each for each in root.plans if case and each.case == case.id), None)
    if plan and case and need.kind == "approval":
        reason, command = plans.approval(root.root, plan, case, root.name(part_task(plan.id)))
        head = case.page.text("head") or None
        return root.plan_entry(plan, need.kind, reason, need.since, command=command, case=case.id, head=head)
    if plan and case:
        command = _command(root, need, case)
        return root.plan_entry(plan, need.kind, " ".join(case.questions), need.since, command=command, case=case.id)
    seats = {each.id: work.task for work in root.statuses.values() for each in work.assignments}
    named = need.subject if need.subject in root.statuses or need.kind in ("intake", "dependency") else None
    task = case.task or None if case else named or seats.get(need.subject)
    work, head = root.works.get(task or ""), case.page.text("head") if case else ""
    if case and work and head:
        command = f"overseer approve {shlex.quote(root.name(task))} --head {head[:12]}"
        reason = _awaiting(root.root, work, head, root.cases)
        return root.entry(task, need.kind, reason, need.since, command=command, case=case.id, head=head)
    summary, command = need.summary.removeprefix(f"{task}: "), _command(root, need, case)
    return root.entry(task, need.kind, summary, need.since, command=command, case=case.id if case else None)


def _command(root: _Root, need: Need, case: Case | None) -> str:
    """Return the need's command, as it is typed where the digest was asked for."""
    if case:
        return f"overseer hitl answer {shlex.quote(root.name(case.id))}"
    if need.cwd == root.root and qualify(need.command, root.prefix) != need.command:
        return qualify(need.command, root.prefix)
    if is_satellite(root.here):
        from observe.mirrors.mirror import command_in_lab

        return command_in_lab(root.id, need.command, in_project=need.cwd != root.here)
    return command_from(root.here, need)


def _awaiting(root: Path, work: Work, head: str, cases: Sequence[Case]) -> str:
    """What the Captain should know first about a commit that awaits approval."""
    review = next((each for each in reversed(work.verdicts) if each.head == head), None)
    assumed = any(case.task == work.task and case.assumption for case in cases)
    said = (
        f"Reviewer{', who ran nothing' * review.ran_nothing}: {review.summary}"
        if review
        else "No reviewer has read this commit."
    )
    unmended = bool(refuted(load_notes(root, work.task).findings))
    return "It rests on an assumption. " * assumed + "A blocking finding was refuted. " * unmended + said


def _plans(root: _Root, *statuses: str) -> Iterator[Entry]:
    for plan in root.plans:
        if plan.status in statuses:
            yield root.plan_entry(plan, plan.status, plans.outcome(plan), plan.since)


def _done(root: _Root, since: float) -> Iterator[Entry]:
    yield from _plans(root, "done")
    for work in root.works.values():
        merge = work.shipment.merged
        if merge and merge.at and merge.at >= since:
            by = next((each.by for each in merge.conditions if each.name == "approval"), None)
            approvers = {None: "", "auto": " unasked", "Captain": ""}
            how = " by hand" if merge.by_hand else approvers.get(by, f" with the approval of {by}")
            into = f" into {work.base}" if work.lands_in else ""
            made = (each.summary for each in reversed(work.assignments) if each.role == WORKER and each.summary)
            reason = f"Merged{into}{how}: {next(made, '')}".removesuffix(": ")
            kind = "done" if work.shipment.done_at else "merged"
            yield root.entry(work.task, kind, reason, merge.at, head=merge.head)


def _concluded(root: _Root, since: float) -> Iterator[Entry]:
    """The errands that had nothing to merge."""
    for work in root.works.values():
        at = work.shipment.done_at
        if at and at >= since and not work.shipment.merged and (outcome := root.outcomes.get(work.task)):
            yield root.entry(work.task, "done", outcome, at)


def _assumptions(root: _Root, since: float) -> Iterator[Entry]:
    """Yield the period's assumptions. An older one stays for as long as its task can still be changed."""
    for case in root.cases:
        work = root.works.get(case.task)
        changeable = work is not None and not (work.closed or work.shipment.merged or work.shipment.cancelled)
        if case.assumption and (changeable or (case.default_at or 0) >= since):
            reason = f"Assumed: {case.assumption}"
            yield root.entry(case.task or None, "assumption", reason, case.default_at, title=case.title, case=case.id)


def _running(root: _Root) -> Iterator[Entry]:
    yield from _plans(root, "planning", "proposed", "running", "awaiting_approval")
    for work in root.statuses.values():
        if work.phase not in ("done", "cancelled") and (work.waits_for != "nothing" or work.command or work.autopilot):
            command = None if work.autopilot else work.command and qualify(work.command, root.prefix)
            yield root.entry(work.task, work.phase, work.reason, work.since, command=command)


def _cancelled(root: _Root, since: float) -> Iterator[Entry]:
    yield from _plans(root, "cancelled")
    for work in root.works.values():
        if work.shipment.cancelled and not work.shipment.merged:
            at = max((each.at for each in state.events(root.root, work.key) if each.kind == "given_up"), default=None)
            failure = next((each.failure for each in reversed(work.assignments) if each.failure), "")
            if at and at >= since:
                yield root.entry(work.task, "cancelled", f"It was cancelled. {failure}", at)


def _lanes(root: _Root, since: float) -> Iterator[Lane]:
    for work in root.works.values():
        spans = tuple(
            Span(each.role, each.state, max(each.reserved_at, since), each.ended_at)
            for each in work.assignments
            if each.reserved_at and each.state != "planned" and (each.ended_at is None or each.ended_at >= since)
        )
        merge = work.shipment.merged
        merged_at = merge.at if merge and merge.at and merge.at >= since else None
        if spans or merged_at:
            yield Lane(root.name(work.task), one_line(work.title, _LINE), spans, merged_at)
