"""One result of a check."""

from dataclasses import dataclass
from typing import Literal

from lab.errors import OverseerError, describe

Status = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    check: str
    subject: str
    status: Status
    """An error keeps something from working. A warning may cost a night's work."""
    message: str
    remedy: str = ""


def failure(check: str, subject: str, error: OverseerError | OSError, status: Status = "error") -> Finding:
    if isinstance(error, OverseerError) and error.remedy:
        cause = OverseerError(error.cause, path=error.path, line=error.line)
        return Finding(check, subject, status, str(cause), str(OverseerError(error.remedy)))
    return Finding(check, subject, status, describe(error), "Mend that, then run `overseer doctor` again.")
