"""The events that a change to a stored document amounts to. Nothing here reads or writes."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lab.text import one_line

Document = Mapping[str, Any]
"""As it is stored. An empty one stands for none."""

_HANDED_BY = {
    "captain": "the Captain",
    "overseer": "the overseer",
    "dispatch": "work.dispatch",
    "plan": "its plan",
    "routine": "its routine",
}


class Event(NamedTuple):
    at: float
    kind: str
    text: str


def events_of(column: str, before: Document, after: Document, now: float) -> list[Event]:
    """`now` dates the events that the document gives no time for."""
    describe = {"handover": _handover, "work": _work, "notes": _notes, "plan": _plan}.get(column)
    found = describe(before, after, now) if describe and after else ()
    return [event._replace(text=one_line(event.text, 300)) for event in found]


def _handover(before: Document, after: Document, now: float) -> Iterator[Event]:
    if after["state"] != "released" and (before.get("state"), before.get("at")) != ("open", after["at"]):
        yield Event(after["at"], "handed_over", f"handed to the autopilot by {_HANDED_BY[after['by']]}")
    elif after["state"] == "released" and before.get("state") == "open":
        yield Event(now, "released", "taken back from the autopilot")


def _work(before: Document, after: Document, now: float) -> Iterator[Event]:
    known = {each["report_id"]: each for each in before.get("assignments", ())}
    for each in after["assignments"]:
        was = known.get(each["report_id"], {})
        if each["state"] != "planned" and each["reserved_at"] not in (None, was.get("reserved_at")):
            yield Event(each["reserved_at"], "began", f"{each['id']} began")
        if each["ended_at"] and not was.get("ended_at"):
            said = f"{each['id']} {each['state']}: {each['failure'] or each['summary']}".rstrip(": ")
            yield Event(each["ended_at"], each["state"], said)
    shipment, shipped = after["shipment"], before.get("shipment", {})
    merge = shipment["merge"]
    if merge and merge["at"] and not (shipped.get("merge") or {}).get("at"):
        how = f"as {str(merge['commit'])[:8]}{' by hand' * merge['by_hand']}"
        yield Event(merge["at"], "merged", f"merged into {after['base']} {how}")
    if shipment["done_at"] and not shipped.get("done_at"):
        yield Event(shipment["done_at"], "done", "done")
    if shipment["cancelled"] and not shipped.get("cancelled"):
        stopped = [each["ended_at"] for each in after["assignments"][-1:] if each["state"] == "cancelled"]
        yield Event(max(filter(None, stopped), default=now), "given_up", "given up")


def _notes(before: Document, after: Document, now: float) -> Iterator[Event]:
    for each in after.get("messages", [])[len(before.get("messages", ())) :]:
        yield Event(each["at"], "message", f"{each['by']} said: {each['text']}")
    if after.get("taken") and not before.get("taken"):
        yield Event(now, "taken", "taken over by the Captain")
    yield from _failure(before, after, now)


def _failure(before: Document, after: Document, now: float) -> Iterator[Event]:
    """A failure that only repeats the last one is no new event."""
    failure, last = after.get("failure"), before.get("failure") or {}
    if failure and (failure["step"], failure["cause"]) != (last.get("step"), last.get("cause")):
        yield Event(failure["at"], "step_failed", f"{failure['step']} failed: {failure['cause']}")


def _plan(before: Document, after: Document, now: float) -> Iterator[Event]:
    if not before:
        yield Event(after["at"], "submitted", f"submitted by {_HANDED_BY[after['by']]}")
    if after["draft"] and not before.get("draft"):
        yield Event(now, "approved", "its tasks were approved")
    if after["heads"] and after["heads"] != before.get("heads"):
        yield Event(now, "approved", f"its merge was approved in {after['approval']}")
    if after["ended_at"] and not before.get("ended_at"):
        yield Event(after["ended_at"], "ended", "cancelled" if after["cancelled"] else "done")
    yield from _failure(before, after, now)
