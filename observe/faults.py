"""How a failure to look is classed, and the row that shows it."""

import logging

from lab.errors import OverseerError, describe
from lab.system.git import GitTimeout
from lab.text import one_line
from observe.reading import Fault, FaultClass
from observe.rows import Row, make_row

_log = logging.getLogger(__name__)


def fault_of(error: Exception, expected: FaultClass = "io") -> Fault:
    if isinstance(error, ExceptionGroup):
        return fault_of(error.exceptions[0], expected)
    if isinstance(error, TimeoutError | GitTimeout):
        return Fault("timeout", str(error) or "No answer in time.")
    if isinstance(error, OverseerError | OSError):
        return Fault(expected, describe(error))
    _log.error("Unexpected error while reading a source", exc_info=error)
    return Fault("malformed", f"Unexpected {type(error).__name__}: {error}")


def health_row(source: str, fault: Fault) -> Row:
    facts = {"class": fault.kind, "error": one_line(fault.error, 1000)}
    summary = f"{fault.kind}: {fault.error}"
    return make_row(f"source-health:{source}", source, summary, facts, meaning=fault.kind, open=True)
