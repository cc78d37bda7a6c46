"""Answering a case that a screen has shown."""

from pathlib import Path

from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.formats.revisions import revision
from overseer.board import commands, details
from overseer.board.commands import Outcome


def as_shown(case: Case) -> str:
    return revision(case.meaning)


def answer_shown(root: Path, case_id: str, shown: str, text: str, *options: str) -> Outcome:
    """Send the answer, provided that the case is still the one that was shown. It takes no secret."""
    try:
        case = details.read_case(root, case_id)
    except (OverseerError, OSError) as error:
        return Outcome(False, describe(error))
    if case.secret:
        return Outcome(False, f"A secret is given only in a terminal, with `overseer hitl answer {case.id}`.")
    if case.closed or case.answer:
        return Outcome(
            False,
            f"This {'approval' if case.kind == 'approval' else 'question'} is already {case.state}. Nothing was sent.",
        )
    if as_shown(case) != shown:
        return Outcome(False, "The case has changed. Nothing was sent: read it again.")
    return commands.run(root, "hitl", "answer", *options, "--", f"./{case.id}", given=text)
