"""The guides that agents follow, and the resolver of `wfi://` names."""

from pathlib import Path

SCHEME = "wfi://"
PROJECT_GUIDE = "wfi://overseer/start"
LAB_GUIDE = "wfi://overseer/lab-start"

_SUFFIX = ".wf.md"
_PACKAGED = Path(__file__).parent
_FOLDER = ".ace-handbook/workflow-instructions"


def resolve(reference: str, root: Path) -> Path | None:
    """The file that `wfi://a/b` names: the root's own, else the user's, else the packaged one."""
    name = reference.removeprefix(SCHEME)
    if any(part in ("", ".", "..") for part in name.split("/")):
        return None
    folders = [_PACKAGED] if SCHEME + name in (PROJECT_GUIDE, LAB_GUIDE) else _folders(root)
    return next((path for folder in folders if (path := folder / f"{name}{_SUFFIX}").is_file()), None)


def guides(root: Path) -> dict[str, Path]:
    """Every name that resolves from `root`, with its file."""
    names = {
        path.relative_to(folder).as_posix().removesuffix(_SUFFIX)
        for folder in _folders(root)
        for path in folder.rglob(f"*{_SUFFIX}")
    }
    return {name: path for name in sorted(names) if (path := resolve(name, root))}


def _folders(root: Path) -> list[Path]:
    return [root / _FOLDER, Path.home() / _FOLDER, _PACKAGED]
