"""Finding out whether a bare name means something on a host."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts import Elsewhere
from lab.hosts.calls import on_hosts
from lab.text import one_line
from overseer.addressing import lab_hosts

_LISTED = 8


def choose_host(lab: Path, name: str, things: str, here: Sequence[str], find: Callable[[Path, str], list[str]]) -> None:
    """Return if `name` is for this machine to deal with, and raise Elsewhere if it fits one thing on one host.

    `here` is what it fits here, and `find` is the `@anywhere` function that tells a host's.
    """
    answers = on_hosts(lab, lab_hosts(lab), find, name)
    whole = any(each.rpartition("/")[2].lower() == name.strip().lower() for each in here)
    decide(lab, name, things, here, answers, sure=bool(here) and not whole)


def decide(
    lab: Path, name: str, things: str, here: Sequence[str], answers: dict[str, list[str] | OverseerError], sure: bool
) -> None:
    """Raise if `name` belongs to a host, or is ambiguous.

    With `sure`, a host that could not be asked is a reason to refuse even a name that fits something.
    """
    theirs = {host: names for host, names in answers.items() if isinstance(names, list) and names}
    unasked = [error for error in answers.values() if isinstance(error, OverseerError)]
    names, shown = [*here, *(each for found in theirs.values() for each in found)], one_line(name, 80)
    if theirs and len(names) > 1:
        listed = ", ".join(one_line(each, 100) for each in names[:_LISTED]) + (" and more" if names[_LISTED:] else "")
        raise OverseerError(f"'{shown}' fits {len(names)} {things}: {listed}", "Give one of those")
    if unasked and (sure or not names):
        raise OverseerError(f"can't tell which of the {things} '{shown}' is: {unasked[0]}", "Give it as PROJECT/ID")
    if theirs:
        raise Elsewhere(lab, *theirs)
