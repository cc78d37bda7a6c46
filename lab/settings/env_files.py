"""Files of `NAME=value` lines, in which people keep their keys."""

import io
from pathlib import Path

from lab.errors import OverseerError
from lab.settings import Settings
from lab.settings.document import Keys
from lab.system.files import MIB, read_text


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    bindings = list(parse_stream(io.StringIO(read_text(path, MIB))))
    for binding in bindings:
        if binding.error or "\0" in binding.original.string:
            raise OverseerError("not a variable", "Write NAME=value", path=path, line=binding.original.line)
    return {binding.key: binding.value for binding in bindings if binding.key and binding.value is not None}


def named_env_file(settings: Settings, keys: Keys, written: str | None) -> dict[str, str]:
    """The variables of the file that the setting at `keys` names, if it names one."""
    if not written:
        return {}
    path = settings.path(keys, written)
    try:
        return read_env_file(path)
    except OSError as error:
        raise settings.error(keys, f"cannot read {path}: {error.strerror}", "Correct the path") from None
