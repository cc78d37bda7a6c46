"""The messages between a lab and a host: one JSON object on each line, with its `type`.

The same messages pass between a command and the process that holds the link. Raise VERSION for any change that an
older end would misread, which includes the signature of a function in `calls`.
"""

import json
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from lab.callers import Kind
from lab.errors import OverseerError
from lab.system.files import MIB
from lab.text import one_line

VERSION = 2
MAX_LINE = 16 * MIB
MAX_INPUT = 4 * MIB + 8
"""Just more than any command takes, so that too much is refused there and never cut short."""
MOST_WANTED = 10_000
PING_SECONDS = 3
SILENCE_SECONDS = 12
"""A link is given up when the host has owed an answer for this long."""

_LARGEST = 1e11  # A time beyond it is no date.
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
Count = Annotated[int, Field(ge=0, le=2**40)]
_TaskName = Annotated[str, Field(max_length=400)]
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Malformed(OverseerError):
    """The other end sent something that the protocol does not allow."""


@dataclass(frozen=True)
class Hello:
    """A host's first line. Whatever a shell's start-up files print before it is skipped."""

    protocol: int
    version: Annotated[str, Field(max_length=100)]


@dataclass(frozen=True)
class Setup:
    """The lab's first line, repeated whenever any of it changes."""

    protocol: int
    key: Id
    """Tells this lab and host from any other pair."""
    lab: str
    host: str
    projects: dict[str, str]
    """The path of each of the host's projects, by id."""
    others: list[str]
    """The ids of the lab's other projects."""
    settings: dict[str, Any]
    """The lab's limits and prices."""
    paused: str | None
    plans: list[str] = field(default_factory=list)
    """The lab's open plans, whose parts' reports it wants."""
    wanted: list[str] = field(default_factory=list)
    """The host's tasks that some on other machines depend on, as `PROJECT/ID` in lower case."""


@dataclass(frozen=True)
class Ping:
    """A sign of life. A host answers each with another."""


@dataclass(frozen=True)
class Projects:
    """The projects that have changed, each as `observe.mirrors.mirror.Pushed`. The first holds them all."""

    lab: str
    changed: dict[str, Any]


@dataclass(frozen=True)
class Load:
    """What counts against the lab's limits: a host's own going up, and everyone else's coming down."""

    active: Count = 0
    launches: list[float] = field(default_factory=list)
    """When each coworker of the last 24 hours was reserved."""
    spends: list[tuple[float, Annotated[float, Field(ge=0)]]] = field(default_factory=list)
    """The times and dollars of the last 24 hours' model calls."""


@dataclass(frozen=True)
class Shared:
    """What the other end wants for its plans and dependencies. A host's first comes before its first `Projects`."""

    reports: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Going up: each `lab.plans.parts.Report` that has changed, by project and plan."""
    tasks: dict[str, Any] = field(default_factory=dict)
    """All the wanted tasks, as `lab.tasks.siblings.Siblings`."""
    wanted: Annotated[list[_TaskName], Field(max_length=MOST_WANTED)] = field(default_factory=list)
    """Going up: the tasks on other machines that the host's depend on."""


@dataclass(frozen=True)
class Call:
    id: Id
    function: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Result:
    id: Id
    value: Any = None


@dataclass(frozen=True)
class Run:
    """Run `overseer ARGV`. A repeat with the same id runs nothing again, and sends the output from `offsets` on."""

    id: Id
    argv: list[str]
    folder: str | None
    """A project's root or id; None for the satellite."""
    caller: tuple[Kind, str]
    terminal: tuple[bool, bool]
    """Whether standard input and standard output are terminals."""
    columns: Count
    offsets: tuple[Count, Count] = (0, 0)


@dataclass(frozen=True)
class Output:
    id: Id
    stream: Literal[0, 1]
    """0 is standard output, and 1 standard error."""
    text: str
    offset: Count


@dataclass(frozen=True)
class Ask:
    """The command waits for a typed line, a hidden one, or all of its standard input."""

    id: Id
    what: Literal["line", "hidden", "input"]


@dataclass(frozen=True)
class Answer:
    id: Id
    text: str = field(repr=False)


@dataclass(frozen=True)
class Interrupt:
    id: Id


@dataclass(frozen=True)
class Exit:
    id: Id
    code: Annotated[int, Field(ge=0, le=255)]


@dataclass(frozen=True)
class Close:
    """The asker has gone. If it `received` the reply, nothing of the request need be kept."""

    id: Id
    received: bool = False


@dataclass(frozen=True)
class Reserve:
    """A host asks for the lab's capacity lock. `Result` grants it, and `Close` gives it back."""

    id: Id


@dataclass(frozen=True)
class Failed:
    id: Id
    message: str
    down: bool = False
    """The link failed, and not the request."""
    sent: bool = False
    """The request may have reached the host."""


@dataclass(frozen=True)
class Open:
    """A command's first line to the link's process. With no host, it asks for a `Ping` at each change."""

    host: str | None
    patience: float | None = None
    """Give up once the host has owed an answer for so many seconds, and at once if its link is down."""
    ssh_agent: str | None = None
    """The command's SSH_AUTH_SOCK, for the next login. It may be newer than that of the keeper, and stays with it."""


Request = Call | Run | Reserve
Reply = Result | Output | Ask | Exit | Failed
Message = Hello | Setup | Ping | Projects | Load | Shared | Request | Reply | Answer | Interrupt | Close | Open
_TYPES: dict[str, type] = {each.__name__.lower(): each for each in Message.__args__}


def encode(message: Message) -> bytes:
    fields = {"type": type(message).__name__.lower(), **vars(message)}
    line = json.dumps(fields, separators=(",", ":"), default=str).encode()
    if len(line) >= MAX_LINE:
        raise OverseerError(f"a message between hosts is limited to {MAX_LINE // MIB} MiB", "Ask for less")
    return line + b"\n"


def decode(line: bytes) -> Message:
    try:
        fields = json.loads(line, parse_constant=_finite, parse_float=_finite)
        shape = _TYPES[fields.pop("type")]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        shown = one_line(line[:200].decode(errors="replace"), 60)
        raise Malformed(f"it sent a line that is no message: {shown}") from None
    message: Message = checked(shape, fields)
    return message


def checked(shape: Any, value: object) -> Any:
    """Decode JSON data as the type `shape`."""
    try:
        return adapter(shape).validate_python(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"]))
        raise Malformed(one_line(f"it sent data that does not fit the schema ({where}: {first['msg']})", 200)) from None


def as_text(value: Any) -> Any:
    """Spell out each character in JSON data that a terminal would obey, such as `\\x1b`. Tabs and newlines stay."""
    if isinstance(value, str):
        return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], value)
    if isinstance(value, list):
        return [as_text(each) for each in value]
    if isinstance(value, dict):
        return {as_text(key): as_text(each) for key, each in value.items()}
    return value


@cache
def adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def _finite(text: str) -> float:
    number = float(text)
    if not abs(number) < _LARGEST:
        raise ValueError(text)
    return number
