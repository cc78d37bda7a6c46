"""A scan: the scout proposes, a screener compares with all that is known, and what passes is filed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from lab.settings import Settings
from lab.system.files import write_whole
from lab.tasks import Tasks, load_tasks
from lab.text import count, one_line, quoted
from lab.work import Assignment, load_work
from lab.work.errands import Errand, all_errands
from overseer.routines import filing
from overseer.routines.filing import Fate
from overseer.routines.proposals import Proposal, Proposals, Screening, as_markdown, false_evidence
from overseer.routines.trackers import Known, history, trackers
from overseer.work.errands.kinds import Context, Kind, Malformed
from overseer.work.errands.results import checked

SCOUT, SCREENER = "scout", "screener"
HISTORY_FILE = "OVERSEER-HISTORY.md"
_EARLIER_SCANS = 10
_TEXT = 2000

_SCOUTS_FILE = """Report with `--file FILE` as well, or `--file -` for standard input. It is YAML or JSON:

```yaml
proposals:            # at most 3; [] if nothing is worth doing
  - title: What to do, in one line
    problem: What goes wrong for which user, and when
    scope: What changes, and what does not
    acceptance: [A check that a test can make]
    evidence:
      - {at: "src/app.py:12", quote: "text copied from that line"}      # or FILE:FIRST-LAST
```"""
_SCREENERS_FILE = """Report with `--file FILE` as well, or `--file -` for standard input. It is YAML or JSON:

```yaml
read_whole_history: true      # false if you could not read all of it
verdicts:                     # one for each proposal
  - {proposal: 1, verdict: new, reason: "What is nearest, and why it differs"}     # new, duplicate or doubt
```"""


@dataclass(frozen=True)
class Proposed:
    """A proposal with what became of it. The field names are public."""

    title: str
    text: str
    status: str
    """`draft`, `issue`, `saved` or `refused`; `undecided` until the scan has ended."""
    detail: str


def new_scan(task_id: str, focus: str = "", file: bool = True) -> Errand:
    text = "Study this project, and propose the few changes that would help its users most."
    text += f"\n\nFocus on this: {focus}" if focus else ""
    title = f"Scout for work: {one_line(focus, 100)}" if focus else "Scout for work"
    return Errand(task_id, "scout", title, text, (SCOUT, SCREENER) if file else (SCOUT,), options={"focus": focus})


def proposed_in(root: Path, errand: Errand) -> list[Proposed]:
    work = load_work(root, errand.task)
    accepted = [each.id for each in work.assignments if (each.role, each.state) == (SCOUT, "succeeded")] if work else []
    fates, found = filing.load_fates(root, errand), []
    for number, each in enumerate(_proposals(errand.results.get(accepted[-1]) if accepted else None), 1):
        fate = fates.get(number)
        status, detail = (fate.status, fate.detail) if fate and fate.status != "sent" else ("undecided", "")
        found.append(Proposed(each.title, as_markdown(each), status, detail))
    return found


def _proposals(result: JsonValue) -> list[Proposal]:
    return Proposals.model_validate(result).proposals if result else []


def _check_forge(settings: Settings, errand: Errand) -> None:
    if SCREENER in errand.roles:
        trackers(settings)
        if settings.config.scout.file_as == "issue":
            filing.issue_tracker(settings)


def _brief(context: Context, assignment: Assignment) -> str:
    if assignment.role == SCOUT:
        earlier = _earlier_scans(context.settings.root, context.errand)
        return f"## Earlier scans\n\n{earlier}\n\n## Your proposals\n\n{_SCOUTS_FILE}"
    known, path = history(context.settings), context.work.worktree / HISTORY_FILE
    write_whole(path, "\n\n".join(map(_entry, known)).encode(errors="replace") + b"\n")
    parts = [
        f"## Proposal {number}\n\n" + quoted(f"{each.title}\n\n{as_markdown(each)}")
        for number, each in enumerate(_proposals(context.result_of(SCOUT)), 1)
    ]
    parts += ["## The history", f"{path} holds every task and issue, open or closed: {len(known)} in all. Read it all."]
    return "\n\n".join([*parts, "## Your verdicts", _SCREENERS_FILE])


def _entry(known: Known) -> str:
    return f"## {one_line(f'{known.name} ({known.status}): {known.title}', 400)}\n> {one_line(known.text, _TEXT)}"


def _earlier_scans(root: Path, errand: Errand) -> str:
    scans = [each for each in all_errands(root, "scout") if each.task != errand.task and each.outcome]
    tasks, lines = load_tasks(root), []
    for scan in scans[-_EARLIER_SCANS:]:
        lines.append(f"{time.strftime('%Y-%m-%d', time.localtime(scan.at))}, {scan.title}:")
        proposals = [f"- {each.title}: {_afterwards(each, tasks)}" for each in proposed_in(root, scan)]
        lines += proposals or ["- It proposed nothing."]
    return "Propose none of these again.\n\n" + quoted("\n".join(lines)) if lines else "There is none."


def _afterwards(proposed: Proposed, tasks: Tasks) -> str:
    if proposed.status != "draft":
        return one_line(f"{proposed.status}. {proposed.detail}", 400)
    task = tasks.get(proposed.detail)
    if task and (not task.finished or task.status == "done"):
        return f"it became the task {task.id}, which is {task.status}."
    return f"the Captain refused it: its task was {task.status if task else 'deleted'}."


def _check_proposals(context: Context, data: object) -> JsonValue:
    proposals = checked(Proposals, data)
    if faults := list(false_evidence(context.settings.root, context.errand.commits[""], proposals)):
        raise Malformed(*faults)
    return proposals.model_dump(mode="json")


def _check_screening(context: Context, data: object) -> JsonValue:
    screening, wanted = checked(Screening, data), len(_proposals(context.result_of(SCOUT)))
    if sorted(each.proposal for each in screening.verdicts) != list(range(1, wanted + 1)):
        raise Malformed(f"give one verdict for each proposal, from 1 to {wanted}")
    return screening.model_dump(mode="json")


def _found_nothing(context: Context, assignment: Assignment) -> bool:
    return assignment.role == SCOUT and not _proposals(context.errand.results.get(assignment.id))


def _conclude(context: Context) -> str:
    root, errand = context.settings.root, context.errand
    for number, proposal in enumerate(_proposals(context.result_of(SCOUT)), 1):
        fate = filing.load_fates(root, errand).get(number)
        if fate is None:
            filing.set_fate(root, errand, number, _settle(context, number, proposal))
        elif fate.status == "sent":
            filing.set_fate(root, errand, number, filing.file_issue(context.settings, errand, number, proposal))
    return _outcome(list(filing.load_fates(root, errand).values()))


def _settle(context: Context, number: int, proposal: Proposal) -> Fate:
    """Save, refuse or file one proposal."""
    settings, errand = context.settings, context.errand
    if SCREENER not in errand.roles:
        return Fate("saved")
    screening = Screening.model_validate(context.result_of(SCREENER))
    ruling = next(each for each in screening.verdicts if each.proposal == number)
    if not screening.read_whole_history:
        return Fate("refused", "The screener did not read the whole history.")
    if ruling.verdict != "new":
        return Fate("refused", f"A {ruling.verdict}: {ruling.reason}")
    # The history is read again for what has come since the screener read it, such as this scan's other proposals.
    marker, title = filing.marker_of(errand, number), proposal.title.casefold()
    twins = (each for each in history(settings) if one_line(each.title).casefold() == title and marker not in each.text)
    if twin := next(twins, None):
        return Fate("refused", f"A duplicate: {twin.name} has the same title.")
    if settings.config.scout.file_as == "issue":
        return filing.file_issue(settings, errand, number, proposal)
    return filing.file_draft(settings.root, errand, number, proposal)


def _outcome(fates: Sequence[Fate]) -> str:
    if not fates:
        return "It found nothing worth proposing."
    filed = [each for each in fates if each.status in ("draft", "issue")]
    names = ", ".join(each.detail for each in filed)
    if filed:
        return f"It filed {count(len(filed), filed[0].status)} of {count(len(fates), 'proposal')}: {names}."
    return f"It made {count(len(fates), 'proposal')} and filed none. `overseer scout --show` has the details."


KIND = Kind(
    _conclude, _check_forge, _brief, {SCOUT: _check_proposals, SCREENER: _check_screening}, is_final=_found_nothing
)
