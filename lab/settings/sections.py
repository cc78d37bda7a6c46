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
    """What a plain `overseer start` starts here. By default, the lab."""
    profile: Name | None = None
    """The overseer's profile. By default `overseer-default`; a listed project that names none takes the lab's."""
    instructions: Name | None = None
    """The overseer's standing guide, as a `wfi://` name or a file. By default, the built-in one."""
    first_turn_timeout: Seconds = 60
    """Seconds to wait for an agent's first turn."""


class Profile(Section):
    harness: Name
    """The agent program: `pi`, `claude`, `codex`, `opencode`, `gemini`, `clerk`, or one of your `harnesses`."""
    model: Name | None = None
    """The model, as the harness names it. By default, the harness's own."""
    thinking: Name | None = None
    """The level of reasoning, as the harness names it. By default, the harness's own."""
    args: tuple[Text, ...] = ()
    """More arguments for the program."""
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text] = Field(default_factory=dict)
    """More environment variables. Keep keys in `env_file` instead."""
    env_file: Name | None = None
    """A file of `NAME=value` lines, which is read at each launch."""
    permissions: Annotated[Literal["ask", "edit", "full"], BeforeValidator(lower)] | None = None
    """What an agent outside the sandbox may do unasked. By default, as in your own settings for that harness."""
    trust_worktrees: bool = False
    """With the sandbox off, skip the harness's trust dialog in the worktrees that Overseer makes."""
    fallback: Name | None = None
    """The profile for new agents on tasks while this one is at its subscription's limit."""


class CustomHarness(Section):
    command: Argv | None = None
    """The command of an agent that takes messages by the courier's protocol. Give this or `acp`."""
    acp: Argv | None = None
    """The command of an agent that speaks the Agent Client Protocol."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> "CustomHarness":
        if (self.command is None) == (self.acp is None):
            raise ValueError("give either `command`, or `acp` for an agent that speaks the Agent Client Protocol")
        return self


class Remote(Section):
    # Each entry is checked when it is read, so that a bad one degrades only itself.
    pull_requests: tuple[Any, ...] = ()
    """More pull requests to watch, each as a URL or as `{server, repo, number}`."""


class Observe(Section):
    remote: Remote = Field(default_factory=Remote)


class Eyes(Section):
    enabled: bool = True
    """Whether the background process serves this lab or project. Without it, run `overseer advance` yourself."""
    interval: Seconds = 15
    """Seconds between checks for changes that file events missed."""
    remote_interval: Seconds = 30
    """Seconds between polls of a forge."""
    settle: Annotated[float, Field(ge=0, le=3600)] = 0.3
    """Seconds of quiet before an agent is woken, so that changes close together wake it once."""
    max_wakes_per_hour: Annotated[int, Field(ge=0)] = 60
    """How often each agent may be woken."""
    mute: tuple[Name, ...] = ()
    """Kinds (`worktree`), sources (`remote:work`) or key patterns (`task:8r6.*`) that never wake an agent."""
    grace: Seconds = 300
    """Seconds for which the background process stays after the last agent has gone."""
    restart_overseers: bool | None = None
    """Restart an overseer that has died. By default off; a project that does not say takes the lab's."""
    keep_awake: bool = False
    """Keep the machine from idle sleep while agents work."""
    compact_at: Annotated[int, Field(ge=1, le=100)] | None = None
    """Compact an idle overseer's conversation once its context is this many percent full."""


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
    """The local time from which notices are held, such as `22:00`."""
    to: TimeOfDay
    """The local time at which they are sent."""
    except_: tuple[Annotated[Name, BeforeValidator(lower)], ...] = Field(default=(), alias="except")
    """The needs that are sent at once all the same, such as `[dead]`."""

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
    """The ntfy server's address."""
    topic: Topic
    """The topic that notices go to."""
    token_env: Name | None = None
    """The variable with a token that may write to the topic and read the reply topic."""
    reply_topic: Topic | None = None
    """The topic that takes your answers from a notice's buttons."""
    reply_token_env: Name | None = None
    """The variable with a token that may only write to the reply topic. Each button holds a copy."""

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
    """Show each notice on the status line of every attached tmux client."""
    osc9: bool = True
    """Ask for a desktop notification, in terminals that know OSC 9."""
    command: Argv | None = None
    """A program to run for each notice. It gets JSON on standard input."""
    quiet_hours: QuietHours | None = None
    detail: Annotated[Literal["kind", "summary", "full"], BeforeValidator(lower)] = "kind"
    """How much a notice says: the project and the kind of need, also a summary, or also the question's text."""
    ntfy: Ntfy | None = None
    urls_env: Name | None = None
    """The variable that holds Apprise URLs, for Slack, mail and others."""
    env_file: Name | None = None
    """A file of `NAME=value` lines for those variables, which is read at each send."""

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
    """The forge's software."""
    url: Url
    """Its address."""
    token_env: Name | None = None
    """The variable that holds its token. By default, the usual ones for that forge are tried."""


class Host(Section):
    """Another machine, or another installation: reached by `ssh`, or by any `command` that runs an `overseer`."""

    ssh: Annotated[str, Field(pattern=r"^[^-\s\x00][^\s\x00]*$")] | None = None
    """The destination, as `ssh` takes it. The login must need no prompt. Give this or `command`."""
    args: tuple[Text, ...] = ()
    """More arguments for `ssh`."""
    overseer: Name = "overseer"
    """With `ssh`: the path of the program on that host."""
    command: Argv | None = None
    """Any command that runs an `overseer`, as in a container."""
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
    """The profile for this role. By default, the overseer's."""
    critical_profile: Name | None = None
    """Its profile for a task that says `risk: critical`, or whose files match `work.critical_paths`."""
    retry_profile: Name | None = None
    """Its profile after an attempt has failed by its own fault."""
    token_command: Argv | None = None
    """A command that prints a forge token for this role. It runs at each launch."""
    revoke_command: Argv | None = None
    """A command that revokes that token. It runs when the agent has ended."""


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
    """Who starts a task that is ready: only you (`asked`), also the overseer (`ready`), or the autopilot (`auto`)."""
    worktrees: Name = "../{project}.worktrees"
    """Where the tasks' worktrees go, relative to the project."""
    base: Name | None = None
    """The branch to start from and merge into. By default the remote's default branch, else your checkout's."""
    roles: Annotated[tuple[RoleName, ...], Field(min_length=1)] = ("worker", "reviewer")
    """The roles that each task passes through, in order."""
    copy_: tuple[Copied, ...] = Field(default=(), alias="copy")  # A model's `copy` is pydantic's.
    """Files, folders or globs to copy from your checkout into each worktree, such as `.env`."""
    setup: tuple[Argv, ...] = ()
    """Commands that prepare a new worktree. Each is a list of words, and runs without a shell."""
    verify: tuple[Argv, ...] = ()
    """Commands that must pass before a merge. They run in a clean checkout of what would land."""
    command_timeout: Seconds = 3600
    """Seconds that each of those commands may take."""
    critical_paths: tuple[Pattern, ...] = ()
    """Patterns, as in `.gitignore`. A change that matches is flagged, and always needs your approval."""
    disposable: tuple[Pattern, ...] = ("node_modules", ".venv", "__pycache__")
    """Patterns of files that need no commit, and that `prune` may delete if git ignores them."""
    max_active: Annotated[int, Field(ge=0)] = 3
    """How many agents may work on tasks at once."""
    max_attempts: Annotated[int, Field(ge=1)] = 3
    """How many attempts each role gets at one task."""
    max_launches_per_day: Annotated[int, Field(ge=0)] = 40
    """How many agents may be launched on tasks in any 24 hours."""
    max_usd_per_task: Budget = 20
    """Dollars, at list prices, for all roles and attempts of one task. `none` lifts the limit."""
    max_usd_per_day: Budget = 100
    """Dollars, at list prices, for all calls in any 24 hours. `none` lifts the limit."""
    max_silence: Seconds = 3600
    """Seconds that a working agent may give no signal before you are told."""
    min_free_memory_mb: Annotated[int, Field(ge=0)] | None = None
    """With less memory free, no second agent or check starts. By default a tenth of all, and at most 2048."""
    keep_logs_days: Annotated[float, Field(ge=0, le=36500)] | None = None
    """Days after a task is pruned until its logs are deleted. By default they are kept."""


class Step(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,59}$")]
    """The name of a step that runs once after each merge. Steps run in order."""
    command: Argv
    """Its command, which runs as you, outside the sandbox."""
    secret: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")] | None = None
    """A variable whose value you are asked for each time, such as a one-time password."""
    timeout: Seconds | None = None
    """Seconds that it may take. By default, `work.command_timeout`."""


class Ship(Section):
    server: Name | None = None
    """The one of your `servers` that takes pull requests. Unset or `none`, tasks are merged locally."""
    repo: Name | None = None
    """The repository on that server, as `OWNER/NAME`. By default, the git remote's."""
    approval: Annotated[Literal["captain", "forge", "auto"], BeforeValidator(lower)] = "captain"
    """Who approves a merge: you, another account on the pull request, or nobody unless a flag asks for you."""
    method: Annotated[Literal["merge", "squash", "rebase"], BeforeValidator(lower)] = "merge"
    """How a task is merged. `rebase` needs a forge."""
    require_checks: bool = False
    """Whether the forge's CI must have passed."""
    push_remote: Name | None = None
    """The remote that branches are pushed to, such as your fork. By default `origin`, else the first."""
    co_authors: bool = False
    """Whether merge and squash commits name the harnesses as co-authors."""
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
    """`auto` uses the sandbox wherever it can start."""
    write: tuple[Name, ...] = ()
    """More paths where an agent's changes last."""
    hide: tuple[Name, ...] = ()
    """More paths to hide from agents."""
    show: tuple[Name, ...] = ()
    """Paths or sockets that are hidden by default, and that agents need."""
    env: tuple[Name, ...] = ()
    """Variables that are withheld by default, and that agents need."""


class Trust(Section):
    paths: tuple[Name, ...] = ()
    """Folders below which every root's settings are trusted."""


class Plans(Section):
    max_tasks: Annotated[int, Field(ge=1, le=100)] = 8
    """How many tasks a plan may have."""


def _time_or_off(text: str) -> str:
    return "off" if text.strip().lower() in ("off", "false", "no", "never") else _time_of_day(text)


class Routines(Section):
    """The local time of day at which each begins by itself, or `off`."""

    scout: Annotated[str, AfterValidator(_time_or_off)] | None = None
    """When to run `overseer scout` each day, such as `02:00`."""
    learn: Annotated[str, AfterValidator(_time_or_off)] | None = None
    """When to run `overseer learn` each day."""


class Scout(Section):
    file_as: Annotated[Literal["draft", "issue"], BeforeValidator(lower)] = "draft"
    """Whether a scout's proposals become draft tasks, or issues on the forge."""


class Learn(Section):
    max_words: Annotated[int, Field(ge=20, le=2000)] = 400
    """The most words in each file of notes for a role."""


class Intake(Section):
    server: Name
    """The one of your `servers` whose issues become draft tasks."""
    label: Name
    """The label that marks those issues."""
    repo: Name | None = None
    """The repository, as `OWNER/NAME`. By default, this project's remote on that server."""
    interval: Seconds | None = None
    """Seconds between imports by the background process. By default, only `overseer intake` imports."""


PerMillion = Annotated[float, Field(ge=0, le=100_000)]


class Price(Section):
    """Dollars for a million tokens. Cached tokens cost as much as `input` unless they have a price."""

    input: PerMillion
    """For input that is not cached."""
    output: PerMillion
    """For output."""
    cache_read: PerMillion | None = None
    """For input that is read from the cache."""
    cache_write: PerMillion | None = None
    """For input that is written to the cache."""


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
