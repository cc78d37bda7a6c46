"""Where log records go, and where the traceback of a bug is saved.

A module logs through `logging.getLogger(__name__)`: DEBUG for each outside call, INFO for what it did, and WARNING or
above for what failed. Nothing is written until `log_to_stderr` or `log_to_file` is called. Never log a secret.
"""

import logging
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from lab.roots import make_state_dir, state_dir
from lab.system.files import MIB, names_in, write_whole
from lab.text import one_line, printable

FILE_BYTES = MIB
OLD_FILES = 3
KEPT_TRACEBACKS = 20
_MESSAGE_CHARACTERS = 2000

# Not the root logger: libraries log request headers and other people's text.
_LOGGERS = [logging.getLogger(package) for package in ("overseer", "observe", "lab")]
for _logger in _LOGGERS:
    _logger.addHandler(logging.NullHandler())


class _Formatter(logging.Formatter):
    """Writes a record as one line, with any traceback indented below, so that logged text cannot pose as a record."""

    def format(self, record: logging.LogRecord) -> str:
        message = one_line(record.getMessage(), _MESSAGE_CHARACTERS)
        line = f"{self.formatTime(record)} {record.process} {record.levelname} {record.name}: {message}"
        if record.exc_info:
            line += f"\n{printable(self.formatException(record.exc_info))}".replace("\n", "\n    ")
        return line


def log_to_stderr() -> None:
    """Print every record from now on, as `--verbose` does."""
    _install(logging.StreamHandler(sys.stderr), "stderr", logging.DEBUG)


def log_file(root: Path, name: str) -> Path:
    return state_dir(root) / "logs" / f"{name}.log"


def log_to_file(root: Path, name: str) -> None:
    """Append records of INFO and above to `logs/<name>.log` in the root's state folder, rotating it by size.

    A process has one log file, so a second call replaces the first. A log that cannot be written stops nothing.
    """
    from logging.handlers import RotatingFileHandler

    path = log_file(root, name)
    with suppress(OSError):
        make_state_dir(root)
        path.parent.mkdir(exist_ok=True)
    handler = RotatingFileHandler(path, maxBytes=FILE_BYTES, backupCount=OLD_FILES, encoding="utf-8", delay=True)
    _install(handler, "file", logging.INFO)


def _install(handler: logging.Handler, name: str, level: int) -> None:
    logging.raiseExceptions = False  # Otherwise a full disk prints a traceback for each record.
    handler.setFormatter(_Formatter())
    handler.setLevel(level)
    for logger in _LOGGERS:
        for old in [each for each in logger.handlers if each.name == name]:
            logger.removeHandler(old)
            old.close()
        logger.addHandler(handler)
        logger.setLevel(min(level, logger.level or level))
    handler.name = name


def report_bug(error: BaseException, doing: str) -> tuple[str, Path | None]:
    """Log an unexpected error and save its traceback. Return one line for the user, and the traceback's file.

    The file holds no arguments and no variables. If it cannot be written, the traceback goes to standard error.
    """
    import traceback

    logging.getLogger(__name__).error("%s failed unexpectedly", doing, exc_info=error)
    text = printable("".join(traceback.format_exception(error)))
    summary = f"a bug in Overseer stopped {doing} ({one_line(f'{type(error).__name__}: {error}', 200)})."
    try:
        path = _save_traceback(f"{doing}\nPython {one_line(sys.version)} on {sys.platform}\n\n{text}")
    except OSError:
        print(text, end="", file=sys.stderr)
        return f"{summary} Its traceback could not be saved, and is on standard error.", None
    return f"{summary} Traceback: {path}", path


def _save_traceback(text: str) -> Path:
    import platformdirs

    folder = platformdirs.user_log_path("overseer")
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [name for name in names_in(folder) if name.startswith("bug-")]
    for name in earlier[: 1 - KEPT_TRACEBACKS]:
        (folder / name).unlink(missing_ok=True)
    path = folder / f"bug-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.getpid()}.log"
    write_whole(path, text)
    return path
