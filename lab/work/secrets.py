"""The secrets that a project's settings give away: withheld variables, profiles' keys and values in copied files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lab.errors import OverseerError
from lab.sandbox import variables
from lab.secrets import masking
from lab.settings import Settings
from lab.settings.env_files import named_env_file
from lab.system.files import MIB, read_text
from lab.work import copying
from lab.work.checkout import is_disposable

_MOST_FILES = 200
_ASSIGNMENT = re.compile(r"""([\w.-]+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"',{\[]\S*))""")
_ALONE_ON_A_LINE = re.compile(r"^[\w+/=.-]{16,}$", re.MULTILINE)
_PLAIN = re.compile(r"[A-Za-z]{,12}|[\d.:]+|(\w+:)?//(localhost|127\.0\.0\.1)\b[^@]*")


def masked(settings: Settings, text: str) -> str:
    return masking.mask(text, known_secrets(settings))


def known_secrets(settings: Settings) -> dict[str, str]:
    """Return the name of each secret value. One in a copied file is named after its key, or else after the file."""
    config = settings.config
    tokens = ((name, os.environ.get(name, "")) for name in variables.tokens(settings, os.environ))
    known = {value: name for name, value in tokens if len(value) >= masking.SHORTEST}
    for name, profile in config.profiles.items():
        known |= masking.named_as_secrets(profile.env)
        with suppress(OverseerError):  # A launch reports it.
            known |= masking.named_as_secrets(
                named_env_file(settings, ("profiles", name, "env_file"), profile.env_file)
            )
    for path in islice(_copied_files(settings), _MOST_FILES):
        with suppress(OverseerError, OSError):  # It is large, or no text.
            known |= {value: name for name, value in _values(path) if value not in str(settings.root)}
    return known | masking.named_as_secrets(os.environ)


def _copied_files(settings: Settings) -> Iterator[Path]:
    config = settings.config.work
    for name in copying.matches(settings.root, config.copy_):
        if not is_disposable(name, config.disposable):
            path = settings.root / name
            yield from path.rglob("*") if path.is_dir() else [path]


def _values(path: Path) -> Iterator[tuple[str, str]]:
    text = read_text(path, MIB // 4)
    for name, *forms in _ASSIGNMENT.findall(text):
        value = "".join(forms).rstrip(",")
        is_telling = masking.is_secret_name(name) or not _PLAIN.fullmatch(value)
        if len(value) >= masking.SHORTEST and is_telling and not masking.is_path(value):
            yield name, value
    yield from ((path.name, line) for line in _ALONE_ON_A_LINE.findall(text) if "=" not in line.rstrip("="))
