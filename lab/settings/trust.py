"""The text of a root's settings that is in force, and the one that awaits the Captain's trust.

The record is in the user's state folder, since a clone could bring one of its own.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import platformdirs

from lab.errors import OverseerError
from lab.roots import SETTINGS_FILE, former_paths, is_git_top, predates_trust, state_dir
from lab.settings.document import document_of, text_of
from lab.system.files import DamagedRecord, locked, read_record, write_record
from lab.system.stamps import stamp_of

_MOST_TRUSTED = 100

Risky = Callable[[str | None, str], list[tuple[str, ...]]]
"""Name the keys that need trust, to go from one text to another. It raises if the second is not valid."""


@dataclass(frozen=True)
class InForce:
    text: str | None = None
    waiting: str | None = None
    """A newer text that is not trusted yet."""
    note: str = ""
    """Why the checkout's file is not what counts."""
    is_gone: bool = False
    trusted: list[str] = field(default_factory=list)
    """The digests of the texts that have been in force."""
    branch: str = ""
    working: str = ""
    """The digest of the checkout's file when git was asked. The `stamps` are from then too."""
    stamps: dict[str, list[int]] = field(default_factory=dict)


def digest(text: str | None) -> str:
    return "" if text is None else hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def in_force(root: Path, risky: Risky, trusts_all: bool) -> InForce:
    """Bring the record up to date, and return it. Git is asked only if the file or a branch has changed."""
    path = root / SETTINGS_FILE
    real = Path(os.path.realpath(path))
    top = next(filter(is_git_top, real.parents), None)
    if not top:
        return InForce(text_of(path))
    known, working = _load(root), text_of(path)
    if known and _is_current(known, working) and not (known.waiting is not None and trusts_all):
        return known

    from lab.settings.committed import is_on_usual_default

    if not known and working is None and is_on_usual_default(top) and not predates_trust(root):
        return InForce()
    with ExitStack() as held:
        with suppress(OSError):  # As on a full disk. The next command asks git again.
            _file(root).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(locked(_file(root).with_suffix(".lock")))
        now = _updated(root, top, real, risky, trusts_all)
        with suppress(OSError):
            _save(root, now)
    return now


def accept(root: Path, shown: str | None) -> None:
    """Put the text that was `shown` in force. With None, forget the settings of a file that is gone."""
    with locked(_file(root).with_suffix(".lock")):
        _save(root, replace(_with_text(_load(root) or InForce(), shown), stamps={}))


def _is_current(known: InForce, working: str | None) -> bool:
    unchanged = (list(stamp_of(path)) == stamp for path, stamp in known.stamps.items())
    return known.working == digest(working) and bool(known.stamps) and all(unchanged)


def _updated(root: Path, top: Path, real: Path, risky: Risky, trusts_all: bool) -> InForce:
    from lab.settings import committed, risks
    from lab.system.git import GitError

    path = root / SETTINGS_FILE
    known, working = _load(root), text_of(path)
    try:
        source = committed.source_of(top, real, working, *((known.text, known.branch) if known else (None, "")))
        if not known and _has_own_state(root):
            known = next(filter(None, map(_load, former_paths(root))), None)
            trusts_all |= not known and predates_trust(root)
    except GitError:
        if known or working is None:
            return replace(known or InForce(), stamps={})
        source = committed.Source(working, working)
    last = replace(known or InForce(), waiting=None, working=digest(working), stamps=source.stamps)
    if source.text is None:
        note = "it is gone, and its last settings stay in force. `overseer trust` drops them"
        return replace(last, is_gone=last.text is not None, note=note if last.text is not None else "")
    note = f"your edit is not in force, since the settings are read from the branch {source.branch}"
    last = replace(last, is_gone=False, branch=source.branch or last.branch, note=note * source.ignores_edit)
    keys = risky(last.text, source.text)
    if not (
        trusts_all or source.committed is None or {digest(source.text), digest(source.committed)} & {*last.trusted}
    ):
        ours, theirs = risks.entries(document_of(path, source.text)), None
        with suppress(OverseerError):  # Then nothing shows which lines are the person's.
            theirs = risks.entries(document_of(path, source.committed))
        if any(theirs is None or ours.get(each) == theirs.get(each) for each in keys):
            return replace(last, waiting=source.text)
    return _with_text(last, source.text)


def _with_text(last: InForce, text: str | None) -> InForce:
    trusted = [*(each for each in last.trusted if each != digest(text)), digest(text)]
    return replace(last, text=text, waiting=None, trusted=trusted[-_MOST_TRUSTED:])


def _has_own_state(root: Path) -> bool:
    """Whether the root has a state folder that no commit has brought."""
    from lab.system import git

    local = state_dir(root).parent
    return state_dir(root).is_dir() and not git.run(root, "ls-files", "--", f":(icase){local.name}").stdout


def _file(root: Path) -> Path:
    return platformdirs.user_state_path("overseer") / "settings" / f"{digest(str(root))[:32]}.json"


def _load(root: Path) -> InForce | None:
    with suppress(DamagedRecord):  # The Captain is asked again.
        record = read_record(_file(root))
        return InForce(**{name: value for name, value in record.items() if name != "root"}) if record else None
    return None


def _save(root: Path, now: InForce) -> None:
    write_record(_file(root), {"root": root, **asdict(now)}, durable=now.text is not None)
