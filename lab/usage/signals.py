"""Reading the part of a run's signals that is about usage: the calls, and the context's size."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Required

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses the one in `typing`.

from lab.text import one_line
from lab.usage.prices import Tokens

MAX_TOKENS = 10**9
MAX_USD = 10_000

_Count = Annotated[int, Field(ge=0, le=MAX_TOKENS)] | None
_STRICT = ConfigDict(strict=True, defer_build=True)


@with_config(_STRICT)
class _ContextLine(TypedDict, total=False):
    context: _Count
    context_limit: _Count


@with_config(_STRICT)
class _UsageLine(_ContextLine, total=False):
    id: Required[Annotated[str, Field(min_length=1, max_length=500)]]
    model: Annotated[str, Field(max_length=500)] | None
    service_tier: Annotated[str, Field(max_length=500)] | None
    input: _Count
    output: _Count
    cache_read: _Count
    cache_write: _Count
    cache_write_1h: _Count
    usd: Annotated[float, Field(ge=0, le=MAX_USD, allow_inf_nan=False)] | None


_LINES: dict[str, TypeAdapter[Any]] = {"usage": TypeAdapter(_UsageLine), "context": TypeAdapter(_ContextLine)}


class Call(NamedTuple):
    id: str
    at: float
    model: str
    tokens: Tokens
    usd: float | None
    service_tier: str


@dataclass(frozen=True)
class Progress:
    """What a run's signals have said so far, apart from the calls."""

    offset: int = 0
    """How many bytes have been read."""
    context: int | None = None
    context_limit: int | None = None
    skipped: int = 0
    problem: str = ""
    """What was wrong with the last line that was skipped."""


@dataclass
class News:
    progress: Progress
    calls: dict[str, Call] = field(default_factory=dict)


def read_news(path: Path, before: Progress, size: int, changed_at: float) -> News:
    """What the file says from `before.offset` to `size`. A line with no time of its own has that of the last write."""
    if size < before.offset:  # Someone cut the file. The ids keep a call from counting twice.
        before = replace(before, offset=0)
    with path.open("rb") as file:
        file.seek(before.offset)
        data = file.read(size - before.offset)
    *lines, last = data.split(b"\n")
    if _parsed(last) is None:  # It is still being written.
        data = data[: len(data) - len(last)]
    else:
        lines.append(last)

    state: dict[str, Any] = vars(before) | {"offset": before.offset + len(data)}
    calls: dict[str, Call] = {}
    for line in (line for line in lines if b'"usage"' in line or b'"context"' in line):
        signal = _parsed(line)
        if signal is None:
            if b'"usage"' in line:
                state |= {"skipped": state["skipped"] + 1, "problem": "it is not a JSON object"}
            continue
        event, at = signal.get("event"), signal.get("at")
        if not (isinstance(at, int | float) and 1 < at <= changed_at + 1):
            at = changed_at
        if event == "usage" or event == "context":
            try:
                fields = _LINES[event].validate_python(signal)
            except ValidationError as error:
                state |= {"skipped": state["skipped"] + 1, "problem": _problem(error)}
                continue
            if event == "usage":
                if fields["id"] in calls:
                    continue
                calls[fields["id"]] = _call(fields, at)
            if fields.get("context") is not None or (event == "context" and "context" in fields):
                state["context"] = fields["context"]
            state["context_limit"] = fields.get("context_limit") or state["context_limit"]
    return News(Progress(**state), calls)


def _parsed(line: bytes) -> dict[str, Any] | None:
    try:
        value = from_json(line.removeprefix(b"\xef\xbb\xbf"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _call(fields: dict[str, Any], at: float) -> Call:
    get = fields.get
    written = get("cache_write") or 0
    for_an_hour = min(get("cache_write_1h") or 0, written)
    tokens = Tokens(get("input") or 0, get("output") or 0, get("cache_read") or 0, written, for_an_hour)
    return Call(fields["id"], at, get("model") or "", tokens, get("usd"), get("service_tier") or "")


def _problem(error: ValidationError) -> str:
    first = error.errors(include_url=False)[0]
    return one_line(f"{first['loc'][0]}: {first['msg'].replace('Input should', 'should')}", 200)
