"""The exception for expected failures, which is shown to the user without a traceback."""

from pathlib import Path


class OverseerError(Exception):
    """An expected failure. It prints as `file:line: cause. Remedy.`, with no traceback."""

    def __init__(
        self, cause: str, remedy: str = "", *, path: Path | str | None = None, line: int | None = None
    ) -> None:
        self.cause, self.remedy, self.path, self.line = cause, remedy, path, line
        place = "".join(f"{part}:" for part in (path, line) if part)
        sentences = (part if part[-1] in ".?" else f"{part}." for part in (cause, remedy) if part)
        super().__init__(" ".join(filter(None, (place, *sentences))))


def describe(error: OverseerError | OSError) -> str:
    """Format an expected failure as one line for the user."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    return str(error)
