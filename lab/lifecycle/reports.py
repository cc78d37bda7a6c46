"""Judging a coworker's report. Nothing here reads or writes."""

from collections.abc import Sequence

from lab.lifecycle import steering, steps
from lab.lifecycle.assignments import report_of
from lab.lifecycle.blame import cannot_verify, on_red_base
from lab.lifecycle.complaints import of_flags, red_merge
from lab.lifecycle.decisions import Decision, Do, Phase, Wait
from lab.lifecycle.view import View
from lab.settings.sections import Config
from lab.text import count
from lab.work import BOOTSTRAP_ROLES, REVIEWER, Assignment, FailedBy, Work
from lab.work.findings import REFUTER, Finding, blocking, is_refuter

_JUDGES = (REVIEWER, BOOTSTRAP_ROLES[1])


def decide_reports(view: View, config: Config, now: float) -> Decision | None:
    """Decide for the task's reports alone, however else it stands. None if it has none that is open."""
    if view.work and view.work.current and view.progress in ("reported", "verifying", "checked"):
        return judge_report(view, view.work, view.work.current, config)
    return close_report(view, "verifying")


def close_report(view: View, phase: Phase) -> Do | None:
    for each in view.work.assignments if view.work else ():
        if each.state in ("succeeded", "failed", "cancelled") and report_of(each, view.cases):
            return Do(phase, f"The report of {each.id} is to be closed.", steps.CloseReport(each.id))
    return None


def judge_report(view: View, work: Work, current: Assignment, config: Config) -> Decision:
    job = view.verify
    if job and job.status == "running":
        return Wait("verifying", f"`verify` is running. Its log is {job.log}.", "job", until=0, job=job)
    if job and job.is_inconclusive:
        return cannot_verify(view, "verifying", steps.VerifyReport(again=True))
    if view.red_base:
        return on_red_base(view, view.red_base, "verifying", steps.VerifyReport())
    step = steps.TakeReport() if current.shortfalls is None and not job else _verdict(view, work, current, config)
    return Do("verifying", f"The report of {current.id} can be processed.", step)


def _verdict(view: View, work: Work, current: Assignment, config: Config) -> steps.Step:
    if is_refuter(work, current):
        return _of_refuter(work, current, view.notes.findings)
    if current.role == work.worker_role and steering.has_unread(view, current):
        return _sent_back(current.role, [steps.Complaint(f"unread by {current.id}", steering.UNREAD, excused=True)])
    if current.failure:
        return _of_error(work, current, view.notes.findings, config)
    job, found = view.verify, view.notes.inspection
    if job and job.status == "failed":
        if found and found.behind and current.role not in _JUDGES:
            return _sent_back(current.role, [red_merge(view, found.base, found.head, job)])
        return _rejected(work, current, f"Verification failed on {current.head}: {job.trouble}", more=view.log_tail)
    if current.shortfalls:
        return _rejected(work, current, f"The success did not hold: {'; '.join(current.shortfalls)}.")
    if work.branch and current.head not in (None, work.base_commit):
        if not found or found.head != current.head:
            return steps.InspectReport()
        flags = (flag for flag in found.flags if flag.kind != "no_change" or not (view.errand or view.notes.is_ungated))
        if flagged := of_flags(view, flags):
            return _sent_back(work.worker_role if current.role in _JUDGES else current.role, flagged)
        if config.work.verify and not (job and job.status == "passed"):
            return steps.VerifyReport()
    is_final = current.made_by == "code" or bool(view.errand and current.id in view.errand.final)
    return steps.AcceptReport(ends_roles=is_final)


def _sent_back(role: str, complaints: Sequence[steps.Complaint]) -> steps.Step:
    reason, keys = "\n\n".join(each.text for each in complaints), tuple(each.key for each in complaints)
    failure = " ".join(each.text.partition("\n")[0] for each in complaints)
    again = steps.NewAttempt(role, reason, all(each.excused for each in complaints), keys)
    return steps.RejectReport(failure, "other", again)


def _rejected(work: Work, current: Assignment, failure: str, by: FailedBy = "other", more: str = "") -> steps.Step:
    """Fail an assignment whose remedy is plain: a judge's work goes back to the worker, and any other's to itself."""
    role, reason = current.role, failure
    if role in _JUDGES:
        role, reason = work.worker_role, f"The {role} did not accept the work: {failure}"
    return steps.RejectReport(failure, by, steps.NewAttempt(role, f"{reason}\n\n{more}".strip()))


def _of_error(work: Work, current: Assignment, findings: Sequence[Finding], config: Config) -> steps.Step:
    def rejected(then: steps.NewAttempt | None) -> steps.Step:
        return steps.RejectReport(current.failure, current.failed_by, then)

    if current.role not in _JUDGES:
        return rejected(None)
    if current.role == REVIEWER and current.failed_by != "report":
        return rejected(steps.NewAttempt(REVIEWER, f"The last review was void. {current.failure}"))
    found = blocking(findings, current)
    if not found:
        return _rejected(work, current, current.failure, current.failed_by)
    if REFUTER in (*config.work.roles, *config.roles) and REFUTER not in work.roles and not current.edited:
        return rejected(steps.NewAttempt(REFUTER, f"{current.id} has {count(len(found), 'blocking finding')}."))
    return rejected(_send_back(work, found, []))


def _of_refuter(work: Work, refuter: Assignment, findings: Sequence[Finding]) -> steps.Step:
    void, found = refuter.edited or bool(refuter.failure), blocking(findings, work.verdicts[-1])
    standing = [each for each in found if void or not each.refutation]
    if found and not standing:
        return steps.AcceptReport(ends_roles=True, then=next(iter(work.roles[work.roles.index(REVIEWER) + 1 :]), ""))
    failure = "It changed the worktree." if void else f"It could not refute {count(len(standing), 'blocking finding')}."
    then = _send_back(work, standing, [each for each in found if each not in standing])
    return steps.RejectReport(refuter.failure or failure, refuter.failed_by or "other", then, voids_refutations=void)


def _send_back(work: Work, standing: Sequence[Finding], refuted: Sequence[Finding]) -> steps.NewAttempt:
    lines = ["The reviewer did not accept the work. Mend these findings, and only these:"]
    lines += [f"- {each.place}: {each.claim}" for each in standing]
    lines += ["These were refuted, so leave them:"] * bool(refuted)
    lines += [f"- {each.place}: {each.claim}" for each in refuted]
    return steps.NewAttempt(work.worker_role, "\n".join(lines))
