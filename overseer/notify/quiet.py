"""Quiet hours, by this machine's local clock."""

from datetime import datetime

from lab.settings.sections import QuietHours
from lab.text import suggest
from observe.model import KINDS


def holds(quiet: QuietHours | None, kind: str, now: float) -> bool:
    """Whether a need of this kind must wait until the quiet hours end."""
    if not quiet or kind in quiet.except_ or KINDS[kind][0] in quiet.except_:
        return False
    clock = datetime.fromtimestamp(now).strftime("%H:%M")
    if quiet.from_ < quiet.to:
        return quiet.from_ <= clock < quiet.to
    return clock >= quiet.from_ or clock < quiet.to


def unknown_exceptions(quiet: QuietHours | None) -> dict[str, str]:
    """Return each name under `except` that is neither a kind of need nor a severity, with a remedy."""
    known = {*KINDS, *(severity for severity, _ in KINDS.values())}
    return {name: suggest(name, known) for name in (quiet.except_ if quiet else ()) if name not in known}
