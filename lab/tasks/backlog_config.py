"""Where Backlog.md keeps a project's tasks and settings. The order of the search is that tool's own."""

import os
import re
from pathlib import Path

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.formats.frontmatter import Page
from lab.system.files import MIB, read_text

ROOT_CONFIG = "backlog.config.yml"
DEFAULT_FOLDERS = ("backlog", ".backlog")
_FOLDER_CONFIGS = ("config.yml", "config.yaml")
_DIRECTORY_KEYS = ("backlog_directory", "backlogDirectory")
_USED_KEYS = {"statuses", "default_status", "priorities", "task_prefix", "zero_padded_ids", *_DIRECTORY_KEYS}
_SETTING = re.compile(r"^(\w+)[ \t]*:.*(?:\n[ \t-].*)*", re.MULTILINE)


def find_folder(root: Path) -> Path | None:
    """The tracker's folder, or None if the project has no tracker."""
    if configured := _configured_folder(root):
        return configured
    folders = [root / name for name in DEFAULT_FOLDERS]
    for signs in (_FOLDER_CONFIGS, ("tasks",)):
        for folder in folders:
            if any(os.path.lexists(folder / name) for name in signs):
                return folder
    # One that can't be looked into may be a tracker too.
    closed = (folder for folder in folders if os.path.isdir(folder) or os.path.islink(folder))
    return next((folder for folder in closed if not os.access(folder, os.X_OK)), None)


def find_config(root: Path, folder: Path) -> Page | None:
    paths = (root / ROOT_CONFIG, *(folder / name for name in _FOLDER_CONFIGS))
    return next(filter(None, map(_read, paths)), None)


def _configured_folder(root: Path) -> Path | None:
    config = _read(root / ROOT_CONFIG)
    for key in _DIRECTORY_KEYS:
        if config and (written := config.text(key).replace("\\", "/")):
            folder = Path(os.path.normpath(root / written))
            if root not in folder.parents:
                raise config.error(key, f"{key} is not a folder inside the project", "Write it as in docs/backlog")
            return folder
    return None


def _read(path: Path) -> Page | None:
    try:
        text = read_text(path, MIB)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # Backlog.md quotes a name or label without escaping it, which is not always YAML. So unused settings are blanked.
    text = _SETTING.sub(lambda entry: entry[0] if entry[1] in _USED_KEYS else "\n" * entry[0].count("\n"), text)
    fields = yamltext.parse(text, path) or {}
    if not isinstance(fields, dict):
        raise OverseerError("expected a mapping", "Write 'key: value' lines", path=path, line=1)
    return Page(str(path), fields, "", text, 1)
