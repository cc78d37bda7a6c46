"""What the eyes tell the Captain, and how."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.terminal import TerminalError, terminal
from lab.text import one_line
from observe.eyes.database import note, use
from observe.eyes.wakes import Visit
from observe.reading import Reading


def concerns(visits: Mapping[str, Visit], readings: Mapping[str, Reading]) -> dict[object, str]:
    """All that needs a person in a root now. The loop tells each one once, when its key first appears here."""
    found: dict[object, str] = {}
    for seat, visit in visits.items():
        if visit.state.agent == "blocked":
            found[visit.run.id, visit.state.detail] = f"A dialog of the {seat} awaits a person: {visit.state.detail}"
        if visit.breaker and visit.state.agent != "dead":
            remedy = "They will go on by themselves" if visit.breaker.until else "Run `overseer eyes resume`"
            reason = visit.breaker.reason.rstrip(".")
            found[visit.run.id, visit.breaker.kind] = f"The {seat}'s wakes are held: {reason}. {remedy}."
    return found


def tell(root: Path, text: str, servers: Iterable[str | None]) -> None:
    """In the root's log, and on the status line of whoever is attached to these tmux servers."""
    with suppress(OverseerError, OSError):
        use(root, lambda db: note(db, text))
    for server in set(filter(None, servers)):
        with suppress(TerminalError):
            terminal(server).announce(one_line(f"Overseer, {root.name}: {text}", 300))
