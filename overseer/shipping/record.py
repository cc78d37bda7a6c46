"""`record`: a task's audit record. For a finished task it is the saved copy."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from lab.settings import Settings
from lab.system.files import read_record
from lab.text import one_line
from lab.usage import Context, Total
from lab.work import record_path
from lab.work.flags import Counts, counts_in_words
from overseer.landing.record import build_record
from overseer.shipping.results import shippable

_SAID = ("suggestion", "answer", "assumption", "secret")


def record(settings: Settings, name: str) -> dict[str, Any]:
    """Return a task's record, with no network. Its `status` is `done`, or `partial` for the chain so far."""
    work = shippable(settings.root, name)
    return (work.shipment.done_at and read_record(record_path(settings.root, work))) or build_record(settings, work)


def as_markdown(chain: Mapping[str, Any]) -> str:
    task, pull, merge = chain["task"], chain["pull_request"], chain["merge"]
    state = f"Done at {chain['done_at']}." if chain["done_at"] else f"Not done: {chain['stage'].replace('_', ' ')}."
    merged = merge and f"{'By hand' if merge['by_hand'] else 'By Overseer'}, as {merge['commit']}, at {merge['at']}"
    judged = (*chain["checks"], chain["review"], chain["approval"], chain.get("rules"))
    counts = [Counts(**chain[name]) if chain.get(name) else None for name in ("tests", "base_tests")]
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
        "Gate": [
            _item(f"{each['name']} ({each['status']}): {each['evidence']}", each, "via") for each in judged if each
        ],
        "Flags": [_item(f"{each['kind']}: {each['summary']}") for each in chain.get("flags", ())],
        "Tests": [_item(counts_in_words(*counts))] if counts[0] else [],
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
