"""The sections of `.ace/overseer/config.yml`."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from lab.formats import patterns
from lab.remote_roots import HOST_NAME
from lab.settings.forge_kinds import KINDS
from lab.settings.schema import Argv, Name, Seconds, Section, Text, lower

DEFAULT_PROFILE = "overseer-default"
UNGUESSABLE = 32
"""The characters in a topic's name that make up for a token."""


class Start(Section):
    scope: Annotated[Literal["project", "lab"], BeforeValidator(lower)] | None = None
    profile: Name | None = None
    instructions: Name | None = None
    first_turn_timeout: Seconds = 60


class Profile(Section):
    harness: Name
    model: Name | None = None
    thinking: Name | None = None
    args: tuple[Text, ...] = ()
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text] = Field(default_factory=dict)
    env_file: Name | None = None
    permissions: Annotated[Literal["ask", "edit", "full"], BeforeValidator(lower)] | None = None
    trust_worktrees: bool = False
    fallback: Name | None = None


class CustomHarness(Section):
    command: Argv | None = None
    acp: Argv | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> "CustomHarness":
        if (self.command is None) == (self.acp is None):
            raise ValueError("give either `command`, or `acp` for an agent that speaks the Agent Client Protocol")
        return self


class Remote(Section):
    # Each entry is checked when it is read, so that a bad one degrades only itself.
    pull_requests: tuple[Any, ...] = ()


class Observe(Section):
    remote: Remote = Field(default_factory=Remote)


class Eyes(Section):
    enabled: bool = True
    interval: Seconds = 15
    remote_interval: Seconds = 30
    settle: Annotated[float, Field(ge=0, le=3600)] = 0.3
    max_wakes_per_hour: Annotated[int, Field(ge=0)] = 60
    mute: tuple[Name, ...] = ()
    grace: Seconds = 300
    restart_overseers: bool | None = None
    keep_awake: bool = False
    compact_at: Annotated[int, Field(ge=1, le=100)] | None = None


def _time_of_day(text: str) -> str:
    """Normalise a time such as `7`, `7:30`, `07.30` or `10pm` to `HH:MM`."""
    found = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d))? *([ap]m)?", text.strip().lower(), re.ASCII)
    if found:
        hour, minutes, half = int(found[1]), found[2] or "00", found[3]
        if half and 1 <= hour <= 12:
            return f"{hour % 12 + (12 if half == 'pm' else 0):02}:{minutes}"
        if not half and (hour < 24 or (hour, minutes) == (24, "00")):
            return f"{hour % 24:02}:{minutes}"
    raise ValueError("write a time of day, such as 22:00")


TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]


class QuietHours(Section):
    from_: TimeOfDay = Field(alias="from")
    to: TimeOfDay
    except_: tuple[Annotated[Name, BeforeValidator(lower)], ...] = Field(default=(), alias="except")

    @field_validator("to")
    @classmethod
    def _has_a_length(cls, to: str, info: ValidationInfo) -> str:
        if to == info.data.get("from_"):
            raise ValueError("it must differ from `from`")
        return to


Url = Annotated[str, Field(pattern=r"^https?://[^\s/@?#]+(/[^\s?#]*)?$")]
Topic = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class Ntfy(Section):
    url: Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
    topic: Topic
    token_env: Name | None = None
    reply_topic: Topic | None = None
    reply_token_env: Name | None = None

    @field_validator("reply_topic")
    @classmethod
    def _is_another_topic(cls, reply_topic: str, info: ValidationInfo) -> str:
        if reply_topic == info.data.get("topic"):
            raise ValueError("it must differ from `topic`")
        return reply_topic

    @property
    def has_buttons(self) -> bool:
        """Whoever reads the topic can answer, so that must take a token or a name that cannot be guessed."""
        unguessable = min(len(self.topic), len(self.reply_topic or "")) >= UNGUESSABLE
        return bool(self.reply_topic and (self.token_env or unguessable))


class Notify(Section):
    tmux: bool = True
    osc9: bool = True
    command: Argv | None = None
    quiet_hours: QuietHours | None = None
    detail: Annotated[Literal["kind", "summary", "full"], BeforeValidator(lower)] = "kind"
    ntfy: Ntfy | None = None
    urls_env: Name | None = None
    env_file: Name | None = None

    @property
    def needs_outbox(self) -> bool:
        """Whether a notice may have to wait, for a server or for the morning."""
        return bool(self.ntfy or self.urls_env or self.quiet_hours)


if TYPE_CHECKING:
    ForgeKind = str
else:
    ForgeKind = Literal[tuple(KINDS)]


class Server(Section):
    kind: Annotated[ForgeKind, BeforeValidator(lower)]
    url: Url
    token_env: Name | None = None


class Host(Section):
    """Another machine, or another installation: reached by `ssh`, or by any `command` that runs an `overseer`."""

    ssh: Annotated[str, Field(pattern=r"^[^-\s\x00][^\s\x00]*$")] | None = None
    args: tuple[Text, ...] = ()
    overseer: Name = "overseer"
    command: Argv | None = None
    terminal: Argv | None = None
    """`command` as it is run for `attach`, if that differs."""

    @model_validator(mode="after")
    def _one_way(self) -> "Host":
        if bool(self.ssh) == bool(self.command):
            raise ValueError("give either `ssh` or `command`")
        if self.model_fields_set & ({"terminal"} if self.ssh else {"args", "overseer"}):
            raise ValueError("`args` and `overseer` go with `ssh`, and `terminal` with `command`")
        return self


RoleName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")]


class Role(Section):
    profile: Name | None = None
    critical_profile: Name | None = None
    retry_profile: Name | None = None
    token_command: Argv | None = None
    revoke_command: Argv | None = None


def _inside_the_project(pattern: str) -> str:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if pattern.startswith(("/", "~/")) or ".." in parts or not parts:
        raise ValueError("name something inside the project, from its top. A setup command can copy anything else")
    if any("**" in part and part != "**" for part in parts):
        raise ValueError("** stands for whole folders, as in **/*.pem")
    return pattern


Copied = Annotated[Name, AfterValidator(_inside_the_project)]
Pattern = Annotated[Name, AfterValidator(patterns.checked)]
_Dollars = Annotated[float, Field(ge=0, le=1_000_000)]
Budget = Annotated[
    _Dollars | None,
    BeforeValidator(
        lambda value: None if lower(value) == "none" else value, json_schema_input_type=_Dollars | Literal["none"]
    ),
]


class Work(Section):
    dispatch: Annotated[Literal["asked", "ready", "auto"], BeforeValidator(lower)] = "asked"
    worktrees: Name = "../{project}.worktrees"
    base: Name | None = None
    roles: Annotated[tuple[RoleName, ...], Field(min_length=1)] = ("worker", "reviewer")
    copy_: tuple[Copied, ...] = Field(default=(), alias="copy")  # A model's `copy` is pydantic's.
    setup: tuple[Argv, ...] = ()
    verify: tuple[Argv, ...] = ()
    command_timeout: Seconds = 3600
    critical_paths: tuple[Pattern, ...] = ()
    disposable: tuple[Pattern, ...] = ("node_modules", ".venv", "__pycache__")
    max_active: Annotated[int, Field(ge=0)] = 3
    max_attempts: Annotated[int, Field(ge=1)] = 3
    max_launches_per_day: Annotated[int, Field(ge=0)] = 40
    max_usd_per_task: Budget = 20
    max_usd_per_day: Budget = 100
    max_silence: Seconds = 3600
    min_free_memory_mb: Annotated[int, Field(ge=0)] | None = None
    keep_logs_days: Annotated[float, Field(ge=0, le=36500)] | None = None


class Step(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$")]
    command: Argv
    secret: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")] | None = None
    timeout: Seconds | None = None


class Ship(Section):
    server: Name | None = None
    repo: Name | None = None
    approval: Annotated[Literal["captain", "forge", "auto"], BeforeValidator(lower)] = "captain"
    method: Annotated[Literal["merge", "squash", "rebase"], BeforeValidator(lower)] = "merge"
    require_checks: bool = False
    push_remote: Name | None = None
    co_authors: bool = False
    steps: tuple[Step, ...] = ()

    @property
    def forge(self) -> str | None:
        """The server's name. With `none`, a project opts out of one that the user's file sets."""
        return _forge(self.server)

    @field_validator("approval", "method", "require_checks")
    @classmethod
    def _needs_a_forge(cls, value: object, info: ValidationInfo) -> object:
        if value in ("forge", "rebase", True) and not _forge(info.data.get("server")):
            raise ValueError("this needs a forge: set ship.server")
        return value

    @field_validator("steps")
    @classmethod
    def _named_once(cls, steps: tuple[Step, ...]) -> tuple[Step, ...]:
        names = [step.name for step in steps]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two steps are named '{twice}', and a receipt goes by name")
        return steps


def _forge(server: str | None) -> str | None:
    return None if lower(server) == "none" else server


def _off_as_text(value: object) -> object:
    return "off" if value is False else lower(value)


class Sandbox(Section):
    """Each list adds to the built-in one: paths whose changes last, paths to hide or to show, variables to pass on."""

    mode: Annotated[Literal["auto", "off"], BeforeValidator(_off_as_text)] = "auto"
    write: tuple[Name, ...] = ()
    hide: tuple[Name, ...] = ()
    show: tuple[Name, ...] = ()
    env: tuple[Name, ...] = ()


class Trust(Section):
    paths: tuple[Name, ...] = ()
    """Folders below which every root's settings are trusted."""


class Plans(Section):
    max_tasks: Annotated[int, Field(ge=1, le=100)] = 8


def _time_or_off(text: str) -> str:
    return "off" if text.strip().lower() in ("off", "false", "no", "never") else _time_of_day(text)


class Routines(Section):
    """The local time of day at which each begins by itself, or `off`."""

    scout: Annotated[str, AfterValidator(_time_or_off)] | None = None
    learn: Annotated[str, AfterValidator(_time_or_off)] | None = None


class Scout(Section):
    file_as: Annotated[Literal["draft", "issue"], BeforeValidator(lower)] = "draft"


class Learn(Section):
    max_words: Annotated[int, Field(ge=20, le=2000)] = 400


class Intake(Section):
    server: Name
    label: Name
    repo: Name | None = None
    interval: Seconds | None = None


PerMillion = Annotated[float, Field(ge=0, le=100_000)]


class Price(Section):
    """Dollars for a million tokens. Cached tokens cost as much as `input` unless they have a price."""

    input: PerMillion
    output: PerMillion
    cache_read: PerMillion | None = None
    cache_write: PerMillion | None = None


class Config(Section):
    start: Start = Field(default_factory=Start)
    profiles: dict[str, Profile] = Field(default_factory=dict)
    harnesses: dict[str, CustomHarness] = Field(default_factory=dict)
    observe: Observe = Field(default_factory=Observe)
    eyes: Eyes = Field(default_factory=Eyes)
    notify: Notify = Field(default_factory=Notify)
    servers: dict[str, Server] = Field(default_factory=dict)
    hosts: dict[Annotated[str, Field(pattern=HOST_NAME)], Host] = Field(default_factory=dict)
    roles: dict[RoleName, Role] = Field(default_factory=dict)
    work: Work = Field(default_factory=Work)
    ship: Ship = Field(default_factory=Ship)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    trust: Trust = Field(default_factory=Trust)
    plans: Plans = Field(default_factory=Plans)
    routines: Routines = Field(default_factory=Routines)
    scout: Scout = Field(default_factory=Scout)
    learn: Learn = Field(default_factory=Learn)
    intake: Intake | None = None
    prices: dict[Name, Price] = Field(default_factory=dict)
