"""Deal with records that a power cut or a full disk left empty or cut short.

What can be derived is rebuilt. The rest is moved to the folder `damaged`, and is named until a person deletes it.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lab import membership, runs
from lab.errors import OverseerError
from lab.roots import former_paths, make_state_dir, state_dir
from lab.state import recovery
from lab.state.migration import RETIRED
from lab.state.schema import store_file
from lab.system.files import DamagedRecord, names_in, read_record
from lab.work import moves, unpruned_work

_RECORDS = (
    "*.json",
    "*/[!.]*.json",
    "runs/*/*.json",
    "runs/*/*/run.json",
    "secrets/*/order.json",
    "secrets/*/outcome.json",
)
_PASSED_OVER = ("damaged", "eyes", RETIRED)  # The eyes write theirs anew.
_WRITTEN_ANEW = ("advancing.json", "default-branch.json")


def damaged_records(root: Path) -> list[Path]:
    """Return the records of `root` that cannot be decoded. It changes nothing."""
    paths = (path for pattern in _RECORDS for path in sorted(state_dir(root).glob(pattern)))
    damaged = [path for path in paths if path.parent.name not in _PASSED_OVER and _is_damaged(path)]
    return damaged + [store_file(root)] * recovery.is_damaged(root)


def _is_damaged(path: Path) -> bool:
    try:
        read_record(path)
    except (OverseerError, OSError) as error:  # A record that is newer, or that we may not read, is left alone.
        return isinstance(error, DamagedRecord)
    return False


def repair(root: Path, lab: Path | None = None) -> Iterator[str]:
    """Rebuild or set aside each damaged record, and yield a sentence on each. `lab` is the root's lab, if known.

    If the root has been moved, this also repairs git's links to its worktrees.
    """
    state = state_dir(root)
    if _is_damaged(state / "root.json"):
        make_state_dir(root)
    for path in damaged_records(root):
        make_state_dir(root)  # It refuses a copy of a project.
        with suppress(FileNotFoundError):  # Another command was quicker.
            if path == store_file(root):
                recovery.restore(root)
                kept = state / "damaged" / path.name
                yield f"{path} was damaged, and is set aside as {kept}. {consequence(kept)}"
            elif _rebuild(root, path, lab):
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
    elif name in _WRITTEN_ANEW:
        path.unlink()
    else:
        return False
    return True


def set_aside_records(root: Path) -> list[Path]:
    folder = state_dir(root) / "damaged"
    return [folder / name for name in names_in(folder)]


def consequence(kept: Path) -> str:
    """Say what is lost with a record that was set aside, and what to do."""
    if kept.name == "store.db" and not kept.with_name("store-backup.db").exists():
        return "Its backup has taken its place, and work goes on. Delete that file."
    if kept.name.startswith(("store", "work-", "autopilot-plans-")):
        return (
            "Overseer no longer knows how far the work in it had come, and has touched no branch or worktree. "
            "Merge or remove them with git and set their tasks' status; then delete that file."
        )
    if kept.name == "lab.json":
        return "Run `overseer start --reconcile` in this project's lab; then delete that file."
    return "What it held is lost. Delete that file."
