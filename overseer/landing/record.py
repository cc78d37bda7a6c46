"""Build a task's audit record from its report and its receipts."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab.cases import Case, load_cases
from lab.lifecycle.assignments import step_outcome
from lab.lifecycle.look import look
from lab.lifecycle.scene import Scene
from lab.roots import make_state_dir
from lab.secrets.masking import Known, mask
from lab.settings import Settings
from lab.system.files import write_record
from lab.text import utc_time
from lab.usage import total
from lab.usage.spending import contexts, task_usage
from lab.usage.store import Usage
from lab.work import Assignment, Work, leases, record_path
from lab.work.secrets import known_secrets
from observe.reports import TaskReport

SCHEMA = "overseer.record/v1"


def save_record(settings: Settings, work: Work) -> Path:
    (make_state_dir(settings.root) / "records").mkdir(exist_ok=True)
    write_record(path := record_path(settings.root, work), build_record(settings, work), durable=True)
    return path


def build_record(settings: Settings, work: Work) -> dict[str, Any]:
    found = load_cases(settings.root)
    cases = sorted(found.items, key=lambda case: case.page.text("created_at"))
    shipment, pull, merge = work.shipment, work.shipment.pull, work.shipment.merged
    report = TaskReport(settings, look(Scene(settings, cases), work.task, work, gate=True))
    head = merge.head if merge else report.view.heads.head or None if report.view.heads else None
    conditions = {each.name: asdict(each) for each in report.conditions} if head else {}
    usage = task_usage(settings, work)
    record = {
        "schema": SCHEMA,
        "status": "done" if shipment.done_at else "partial",
        "stage": report.shipping.stage if report.shipping else "delegated",
        "task": {"id": work.task, "title": work.title, "branch": work.branch, "base": work.base},
        "assignments": [_assignment(each, usage) for each in work.begun],
        "leases": [_lease(settings.root, each) for each in leases.leases_of(settings.root, work.task)],
        "cost": asdict(total(usage.spends)),
        "cases": [_case(case) for case in cases if case.task == work.task and case.type != "report"],
        "pull_request": {name: getattr(pull, name) for name in ("server", "repo", "number", "url")}
        if pull and pull.number
        else None,
        "head": head,
        "checks": [conditions[name] for name in ("verify", "checks") if name in conditions],
        "review": conditions.get("review"),
        "approval": conditions.get("approval"),
        **asdict(report.evidence) | {"flags": list(map(asdict, report.evidence.flags))},
        "rules": conditions.get("rules"),
        "merge": merge and {"head": merge.head, "commit": merge.commit, "by_hand": merge.by_hand, "at": _at(merge.at)},
        "steps": list(step_receipts(settings.root, work)),
        "done_at": _at(shipment.done_at),
        "unseen": found.unseen,
    }
    return dict(_masked(record, known_secrets(settings)))


def _masked(value: Any, known: Known) -> Any:
    if isinstance(value, dict):
        return {name: _masked(each, known) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(each, known) for each in value]
    return mask(value, known) if isinstance(value, str) else value


def _assignment(each: Assignment, usage: Usage) -> dict[str, object]:
    names = ("id", "role", "attempt", "profile", "account", "state", "head", "reason", "summary", "failure")
    times = {"started_at": _at(each.reserved_at), "ended_at": _at(each.ended_at)}
    fill, cost = contexts(usage).get(each.id), total(spend for spend in usage.spends if spend.seat == each.id)
    used = {"cost": asdict(cost), "context": fill and fill.used, "context_limit": fill and fill.limit}
    return {name: getattr(each, name) or None for name in names} | times | used


def _lease(root: Path, lease: leases.Lease) -> dict[str, object]:
    job = leases.revocation(root, lease)
    named = {name: getattr(lease, name) for name in ("id", "account", "role", "assignment")}
    return named | {"issued_at": _at(lease.at), "expires_at": _at(lease.expires_at), "revocation": job and job.status}


def _case(case: Case) -> dict[str, object]:
    names = ("id", "kind", "title", "asked_by", "status", "suggestion", "answer", "assumption", "secret")
    return {name: getattr(case, name) or None for name in names} | {"questions": list(case.questions)}


def step_receipts(root: Path, work: Work) -> Iterator[dict[str, object]]:
    """Every attempt, oldest first."""
    for number, run in enumerate(work.shipment.runs):
        outcome = step_outcome(root, work, number)
        told = {"status": outcome.state, "detail": outcome.detail or None, "log": outcome.log and str(outcome.log)}
        ran = {"command": list(run.command), "commit": run.commit, "at": _at(run.at)}
        yield {"name": run.name, **told, **ran, "secret": run.secret, "case": run.case}


def _at(moment: float | None) -> str | None:
    return utc_time(moment) if moment else None
