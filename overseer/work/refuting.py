"""What the refuter is told."""

from pathlib import Path

from lab.work import Work
from lab.work.findings import blocking
from lab.work.notes import load_notes
from overseer.work.citations import lines_of

HOW_TO_REFUTE = (
    'Finish with `overseer report --result success --summary "What you checked"`, adding `--refute NUMBER "PROOF"` '
    "for each claim that you have shown to be false. Any other stands. Then end your turn. "
    "Nothing else counts as a report."
)
_LONGEST_LINE = 300


def claims(root: Path, work: Work) -> str:
    """List each blocking claim of the last review with the lines that it cites, but not the reviewer's reasoning."""
    parts = []
    for each in blocking(load_notes(root, work.task).findings, work.verdicts[-1]):
        cited = lines_of(root, each.commit, each.file)[each.first - 1 : each.last]
        numbered = (f"{number:>6}  {line[:_LONGEST_LINE]}" for number, line in enumerate(cited, each.first))
        deleted = "" if each.commit == work.verdicts[-1].head else ", which the change deletes"
        parts.append("\n".join([f"Claim {each.number}: {each.claim}", f"{each.place}{deleted}:", *numbered]))
    return "\n\n".join(parts)
