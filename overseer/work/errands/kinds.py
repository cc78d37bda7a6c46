"""What each kind of errand adds to the life cycle."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple

from pydantic import JsonValue

from lab.errors import OverseerError
from lab.settings import Settings
from lab.work import Assignment, Work
from lab.work.errands import Errand

KINDS = {
    "plan": "overseer.plans.planner",
    "scout": "overseer.routines.scouting",
    "learn": "overseer.routines.learning",
}
"""The module whose `KIND` describes each. It is imported when first needed."""


class Context(NamedTuple):
    settings: Settings
    errand: Errand
    work: Work

    def result_of(self, role: str) -> JsonValue:
        """The file of the role's last assignment that succeeded; None if there is none."""
        succeeded = (each for each in reversed(self.work.assignments) if (each.role, each.state) == (role, "succeeded"))
        return next((self.errand.results.get(each.id) for each in succeeded), None)


class Malformed(OverseerError):
    """What came with a report does not hold what its role must give, or cites what is not there."""

    def __init__(self, *problems: str) -> None:
        super().__init__("; ".join(problem.rstrip(".") for problem in problems))


@dataclass(frozen=True)
class Kind:
    """The caller of each function holds the task's work."""

    conclude: Callable[[Context], str]
    """Act on the results, and say in one line what came of it. It may be killed or fail, and is then called again."""
    check: Callable[[Settings, Errand], None] = lambda settings, errand: None
    """Raise if the settings would keep it from being concluded, so that no agent is paid for nothing."""
    brief: Callable[[Context, Assignment], str] = lambda context, assignment: ""
    """More Markdown for a coworker's brief. An error keeps it from being launched."""
    files: Mapping[str, Callable[[Context, object], JsonValue]] = field(default_factory=dict)
    """For each role whose success comes with `--file`: what to keep of the parsed file. It raises Malformed."""
    shortfalls: Callable[[Context, Assignment], Iterable[str]] = lambda context, assignment: ()
    """Why a success does not hold yet."""
    is_final: Callable[[Context, Assignment], bool] = lambda context, assignment: False
    """Whether this success leaves nothing for a later role to do. Its file is in `errand.results`."""
    how_to_report: str = ""
    """In place of the usual end of a brief."""


def kind_of(errand: Errand) -> Kind:
    if errand.kind not in KINDS:
        raise OverseerError(f"{errand.task} is of a kind that this version does not know", "Upgrade, or cancel it")
    kind: Kind = import_module(KINDS[errand.kind]).KIND
    return kind
