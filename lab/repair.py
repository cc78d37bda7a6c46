"""Deal with records that a power cut or a full disk left empty or cut short.

What can be derived is rebuilt. The rest is moved to the folder `damaged`, and is named until a person deletes it.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lab import membership, runs
from lab.errors import OverseerError
from lab.files import DamagedRecord, names_in, read_record
from lab.plans import branch_of, part_task
from lab.roots import former_paths, make_state_dir, state_dir
from lab.work import damaged_work, moves, unpruned_work
from lab.work.handovers import load_handover

_RECORDS = (
    "*.json",
    "*/[!.]*.json",
    "autopilot/tasks/[!.]*.json",
    "autopilot/plans/*/[!.]*.json",
    "autopilot/plans/parts/*/[!.]*.json",
    "runs/*/*.json",
    "runs/*/*/run.json",
    "secrets/*/order.json",
    "secrets/*/outcome.json",
)
# The eyes write theirs anew, and work records have a stricter check.
_CHECKED_ELSEWHERE = ("damaged", "eyes", "work")
_WRITTEN_ANEW = ("advance.json", "autopilot/halted.json", "default-branch.json", "copied/", "identities/")
_PARTS = "autopilot/plans/parts/"


def damaged_records(root: Path) -> list[Path]:
    """Return the records of `root` that cannot be decoded. It changes nothing."""
    paths = (path for pattern in _RECORDS for path in sorted(state_dir(root).glob(pattern)))
    damaged = [path for path in paths if path.parent.name not in _CHECKED_ELSEWHERE and _is_damaged(path)]
    with suppress(OverseerError, OSError):
        damaged += damaged_work(root)
    return damaged


def _is_damaged(path: Path) -> bool:
    with suppress(OverseerError, OSError):  # A record that is newer, or that we may not read, is left alone.
        try:
            read_record(path)
        except DamagedRecord:
            return True
    return False


def repair(root: Path, lab: Path | None = None) -> Iterator[str]:
    """Rebuild or set aside each damaged record, and yield a sentence on each. `lab` is the root's lab, if known.

    If the root has been moved, this also repairs git's links to its worktrees.
    """
    state = state_dir(root)
    if _is_damaged(state / "root.json"):
        (state / "root.json").unlink(missing_ok=True)
        (state / ".gitignore").unlink(missing_ok=True)
        make_state_dir(root)
    for path in damaged_records(root):
        make_state_dir(root)  # It refuses a copy of a project.
        with suppress(FileNotFoundError):  # Another command was quicker.
            if _rebuild(root, path, lab):
                yield f"{path} was damaged, and has been rebuilt."
            else:
                kept = state / "damaged" / "-".join(path.relative_to(state).parts)
                kept.parent.mkdir(exist_ok=True)
                path.replace(kept)
                yield f"{path} was damaged, and is set aside as {kept}. {consequence(kept)}"
    if former_paths(root):
        make_state_dir(root)  # A copy must not take the worktrees of its original.
        moves.reconnect_all(root, (work.worktree for work in unpruned_work(root) if work.branch))


def _rebuild(root: Path, path: Path, lab: Path | None) -> bool:
    name = str(path.relative_to(state_dir(root)))
    if name == "members.json":
        membership.save_members(root, membership.members(root))
    elif name == "lab.json" and lab:
        membership.join(root, lab)
    elif path.name == "run.json" and name.startswith("runs/"):
        runs.save(runs.derive(path.parent))
    elif name.startswith(_WRITTEN_ANEW) or (name.startswith(_PARTS) and _is_under_way(root, path.parent.name)):
        path.unlink()
    else:
        return False
    return True


def _is_under_way(root: Path, plan: str) -> bool:
    """Whether the autopilot still drives this project's part of a plan, and so writes the part's records anew."""
    with suppress(OverseerError):
        handover = load_handover(root, part_task(plan))
        return handover is not None and handover.state == "open"
    return False


def set_aside_records(root: Path) -> list[Path]:
    folder = state_dir(root) / "damaged"
    return [folder / name for name in names_in(folder)]


def consequence(kept: Path) -> str:
    """Say what is lost with a record that was set aside, and what to do."""
    if kept.name.startswith("work-"):
        task = kept.stem.removeprefix("work-")
        return (
            f"Overseer no longer knows how far the task {task} had come, and has not touched its branch or worktree. "
            "Merge or remove them with git and set the task's status; then delete that file."
        )
    if kept.name.startswith("autopilot-tasks-"):
        task = kept.stem.removeprefix("autopilot-tasks-")
        return f"The task {task} now moves only when told to. `overseer run {task}` hands it over; delete that file."
    if kept.name.startswith("autopilot-plans-open-"):
        plan = kept.stem.removeprefix("autopilot-plans-open-")
        return (
            f"The plan {plan} is forgotten and will not be merged. Its work is on the branch {branch_of(plan)} of "
            "each project. Merge or remove that with git, and set its tasks' status; then delete that file."
        )
    if kept.name.startswith("autopilot-plans-parts-"):
        plan = kept.name.removeprefix("autopilot-plans-parts-").partition("-")[0]
        return (
            f"If the plan {plan} is still open and does not move, run `overseer plan cancel {plan}`. Delete that file."
        )
    if kept.name.startswith("notes-"):
        return (
            f"The task {kept.stem.removeprefix('notes-')} goes on, but every attempt that it has had now counts "
            "against work.max_attempts. Delete that file."
        )
    if kept.name == "lab.json":
        return "Run `overseer start --reconcile` in this project's lab; then delete that file."
    return "What it held is lost. Delete that file."
