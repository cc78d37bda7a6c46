"""A task's one chain, from its receipts. Once the task is done, the saved copy stands."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab.cases import Case, load_cases
from lab.files import read_record, write_record
from lab.lifecycle.assignments import step_outcome
from lab.roots import make_state_dir
from lab.settings import Settings
from lab.text import one_line, utc_time
from lab.usage import Context, Total, total
from lab.usage.spending import contexts, task_usage
from lab.usage.store import Usage
from lab.work import Assignment, Work, leases, record_path
from lab.work.standing import standing
from overseer.shipping import shippable
from overseer.shipping.gating import judge

SCHEMA = "overseer.record/v1"
_SAID = ("suggestion", "answer", "assumption", "secret")


def record(settings: Settings, name: str) -> dict[str, Any]:
    """Return a task's record, with no network. Its `status` is `done`, or `partial` for the chain so far."""
    work = shippable(settings.root, name)
    return (work.shipment.done_at and read_record(record_path(settings.root, work))) or _chain(settings, work)


def save_record(settings: Settings, work: Work) -> Path:
    (make_state_dir(settings.root) / "records").mkdir(exist_ok=True)
    write_record(path := record_path(settings.root, work), _chain(settings, work), durable=True)
    return path


def _chain(settings: Settings, work: Work) -> dict[str, Any]:
    found = load_cases(settings.root)
    cases = sorted(found.items, key=lambda case: case.page.text("created_at"))
    shipment, now = work.shipment, standing(settings, work, cases)
    pull, merge = shipment.pull, shipment.merged
    gate = judge(settings, work, cases) if merge or not work.pruned else None
    conditions = {each.name: asdict(each) for each in gate.conditions} if gate else {}
    usage = task_usage(settings, work)
    return {
        "schema": SCHEMA,
        "status": "done" if shipment.done_at else "partial",
        "stage": now.stage if now else "delegated",
        "task": {"id": work.task, "title": work.title, "branch": work.branch, "base": work.base},
        "assignments": [_assignment(each, usage) for each in work.assignments if each.state != "planned"],
        "leases": [_lease(settings.root, each) for each in leases.leases_of(settings.root, work.task)],
        "cost": asdict(total(usage.spends)),
        "cases": [_case(case) for case in cases if case.task == work.task and case.type != "report"],
        "pull_request": {name: getattr(pull, name) for name in ("server", "repo", "number", "url")}
        if pull and pull.number
        else None,
        "head": gate.head if gate else None,
        "checks": [conditions[name] for name in ("verify", "checks") if name in conditions],
        "review": conditions.get("review"),
        "approval": conditions.get("approval"),
        "merge": merge and {"head": merge.head, "commit": merge.commit, "by_hand": merge.by_hand, "at": _at(merge.at)},
        "steps": list(step_receipts(settings.root, work)),
        "done_at": _at(shipment.done_at),
        "unseen": found.unseen,
    }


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


def as_markdown(chain: Mapping[str, Any]) -> str:
    task, pull, merge = chain["task"], chain["pull_request"], chain["merge"]
    state = f"Done at {chain['done_at']}." if chain["done_at"] else f"Not done: {chain['stage'].replace('_', ' ')}."
    merged = merge and f"{'By hand' if merge['by_hand'] else 'By Overseer'}, as {merge['commit']}, at {merge['at']}"
    judged = (*chain["checks"], chain["review"], chain["approval"])
    sections = {
        "Assignments": [
            _item(f"{each['id']} ({each['profile']}): {each['state']}", each, "head", "reason", "summary", "failure")
            for each in chain["assignments"]
        ],
        "Leases": [
            _item(f"{each['id'] or 'A token'} for {each['assignment']}", each, "account", "expires_at", "revocation")
            for each in chain.get("leases", ())
        ],
        "Cost": list(_cost_items(chain)),
        "Cases": [_item(f"{each['id']} ({each['status']}): {each['title']}", each, *_SAID) for each in chain["cases"]],
        "Change": [
            _item(f"{task['branch']} into {task['base']}, at {chain['head']}"),
            *([_item(f"Pull request {pull['repo']}#{pull['number']}: {pull['url']}")] if pull else []),
        ],
        "Gate": [_item(f"{each['name']} ({each['status']}): {each['evidence']}") for each in judged if each],
        "Merge": [_item(merged)] if merged else [],
        "Steps": [
            _item(f"{each['name']} ({each['status']}): {shlex.join(each['command'])}", each, "detail", "case", "log")
            for each in chain["steps"]
        ],
        "Could not be read": [_item(why) for why in chain["unseen"]],
    }
    parts = [f"## {heading}\n\n" + "\n".join(items) for heading, items in sections.items() if items]
    return "\n\n".join([f"# {_text(task['id'])}: {_text(task['title'])}", state, *parts])


def _cost_items(chain: Mapping[str, Any]) -> Iterator[str]:
    """Yield the record's lines on cost. One that was saved before costs were counted has none."""
    if not chain.get("cost", {}).get("calls"):
        return
    yield _item(f"In all, at list prices: {Total(**chain['cost'])}")
    for each in chain["assignments"]:
        fill = f", context {Context(each['context'], each['context_limit'])}" if each["context"] else ""
        if each["cost"]["calls"]:
            yield _item(f"{each['id']}: {Total(**each['cost'])}{fill}")


def _item(heading: str, fields: Mapping[str, Any] | None = None, *names: str) -> str:
    more = (f"  - {name}: {_text(fields[name])}" for name in names if fields and fields.get(name))
    return "\n".join([f"- {_text(heading)}", *more])


def _text(text: str) -> str:
    """On one line, where it can open no tag, link or image."""
    return re.sub(r"([\\<\[])", r"\\\1", one_line(text))
