"""`config set`: changing one setting in the file that it belongs in."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from lab.errors import OverseerError
from lab.formats import editing, yamltext
from lab.roots import SETTINGS_FILE, is_git_top, is_lab
from lab.settings import check_text, load_settings, user_settings_file
from lab.settings.placement import is_users_own
from lab.settings.sections import Config
from lab.system.files import write_whole
from lab.text import one_line, suggest


def set_setting(root: Path, key: str, written: str, for_user: bool, dry_run: bool) -> Path:
    """Return the file. An empty value removes the setting. Nothing is written that would not load."""
    keys = key.split(".")
    if keys[0] not in Config.model_fields or not all(keys):
        raise OverseerError(f"there is no setting '{one_line(key, 80)}'", suggest(keys[0], Config.model_fields))
    for_user = for_user or is_users_own(keys) or not (is_git_top(root) or is_lab(root))
    path = user_settings_file() if for_user else root / SETTINGS_FILE
    before = path.read_bytes().decode() if path.exists() else ""
    body = before.removeprefix("\ufeff")
    value = yamltext.parse(f"x: {written}", "the value")["x"] if written.lstrip()[:1] in "[{\"'" else _scalar(written)
    after = editing.set_nested(body, str(path), keys, value)
    check_text(root, path, after)
    if not dry_run and after != body:
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path):
            editing.replace_file(str(path), before.removesuffix(body) + after)
        else:
            write_whole(path, after, mode=0o666)
        with suppress(OverseerError):  # Once it has been read as the person's own, it stays trusted.
            load_settings(root)
    return path


def _scalar(written: str) -> object:
    if re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]*[1-9])?|true|false", written):
        return json.loads(written)
    return written
