"""Flags: what a person should know about a task's work, beside what its agents say. Nothing here reads or writes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any, Literal, get_args

SentBack = Literal["secret", "copied_file", "conflict_markers", "no_change", "outside_link"]
Asking = Literal[
    "check_changed", "tests_removed", "tests_skipped", "undoes_base", "large_file", "guarded_path", "untested"
]
Shown = Literal["outside_files", "lock_file", "binary", "stray_edit", "unconfined"]
Kind = Literal[SentBack, Asking, "ungated", Shown]
"""From the gravest down."""

_VOIDING = (*get_args(SentBack), "undoes_base", "tests_removed", "tests_skipped")


@dataclass(frozen=True)
class Flag:
    """The field names are public."""

    kind: Kind
    path: str | None
    summary: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.summary}"

    @property
    def key(self) -> str:
        return f"flag {self.kind} {self.path or ''!a}"

    @property
    def sends_back(self) -> bool:
        """Whether it goes to a worker first. If that keeps it, nothing is pushed until a person has decided."""
        return self.kind in get_args(SentBack)

    @property
    def asks(self) -> bool:
        """Whether it keeps a merge from happening unasked."""
        return self.kind not in get_args(Shown)


@dataclass(frozen=True)
class Counts:
    """Of tests. The field names are public."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __str__(self) -> str:
        return ", ".join(f"{number} {name}" for name, number in asdict(self).items() if number or name == "passed")


@dataclass(frozen=True)
class Inspection:
    """What plain code has found in one candidate."""

    head: str
    base: str
    start: str
    tree: str
    """The candidate is the change from the commit `start` to this."""
    settings: str
    """A digest of the settings that it went by."""
    flags: tuple[Flag, ...] = ()
    check: str = ""
    base_check: str = ""
    """The names under which the results of `verify` are kept, on the candidate and on its start."""
    behind: bool = False
    """Whether the candidate differs from the head's own tree."""
    earlier_checks: tuple[str, str] = ("", "")
    """The same two names from before the base moved. Their test counts stand until `verify` has run again."""


@dataclass(frozen=True)
class Evidence:
    flags: tuple[Flag, ...] = ()
    tests: Counts | None = None
    base_tests: Counts | None = None

    @property
    def fields(self) -> dict[str, Any]:
        """As the keyword arguments of a report."""
        return {"flags": self.flags, "tests": self.tests, "base_tests": self.base_tests}

    @property
    def case_fields(self) -> dict[str, Any]:
        return {name: value or None for name, value in asdict(self).items()} | {
            "flags": [*map(asdict, self.flags)] or None
        }

    @property
    def counts(self) -> str:
        return counts_in_words(self.tests, self.base_tests)

    @property
    def lines(self) -> list[str]:
        return [*map(str, self.flags), *([f"tests: {self.counts}"] if self.tests else [])]


def counts_in_words(tests: Counts | None, base_tests: Counts | None) -> str:
    return f"{tests}; on the base, {base_tests or 'unknown'}" if tests else ""


def added(counts: Sequence[Counts | None]) -> Counts | None:
    """Return the sum, unless a part of it is unknown."""
    known = list(filter(None, counts))
    return Counts(*map(sum, zip(*map(astuple, known), strict=True))) if known and len(known) == len(counts) else None


def in_order(flags: Iterable[Flag]) -> tuple[Flag, ...]:
    return tuple(sorted(dict.fromkeys(flags), key=lambda flag: get_args(Kind).index(flag.kind)))


def of_counts(tests: Counts | None, base: Counts | None) -> Iterator[Flag]:
    if tests and base and not tests.failed:
        if tests.passed < base.passed:
            yield Flag("tests_removed", None, f"{tests.passed} tests pass, and {base.passed} on the base")
        if tests.skipped > base.skipped:
            yield Flag("tests_skipped", None, f"{tests.skipped} tests are skipped, and {base.skipped} on the base")


def voiding(flags: Iterable[Flag]) -> list[str]:
    """The keys of the flags that an approval must have shown. A move of the base can bring them with no new commit."""
    return [flag.key for flag in flags if flag.kind in _VOIDING]


def covers(shown: Collection[str], flags: Iterable[Flag]) -> bool:
    return all(key in shown for key in voiding(flags))
