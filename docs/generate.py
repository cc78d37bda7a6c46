"""Write the reference pages from the code. `make schemas` runs this, and a test checks that they are current."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from lab.errors import OverseerError
from lab.settings import placement, risks
from lab.settings.document import document_of
from lab.settings.sections import Config
from lab.topology import LabConfig
from observe import logs, model
from overseer import agents, changes, costs, verdicts
from overseer.cli import cli, cost, digest, status
from overseer.cli._help import grouped
from overseer.delegation.dispatching import Dispatch
from overseer.digest.model import Digest, Entry
from overseer.doctor.finding import Finding
from overseer.pruning.verdict import Verdict as PruneVerdict
from overseer.setup import initializing, origins
from overseer.shipping.gating import Gate
from overseer.shipping.results import Result
from overseer.starting.reports import LabReport, Report

FOLDER = Path(__file__).with_name("reference")
NOTICE = "<!-- Written by docs/generate.py. Change the code, then run `make schemas`. -->"


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    blocks = {"commands.md": commands_page(), "settings.md": settings_page(), "json.md": json_page()}
    return {name: "\n\n".join([NOTICE, *filter(None, page)]) + "\n" for name, page in blocks.items()}


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table, or nothing if there are no rows."""
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (headers, *rows)]
    return "\n".join([lines[0], "|---" * len(headers) + "|", *lines[1:]]) if lines[1:] else ""


def codes(words: Iterable[object], separator: str = ", ") -> str:
    return separator.join(f"`{word}`" for word in words)


def link(heading: str) -> str:
    """Return the target of a link to a heading on the same page."""
    return "#" + re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


@cache
def attribute_docs(owner: type) -> dict[str, str]:
    """Return the docstring under each attribute of a class. Python keeps these only in the source."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    assert isinstance(definition, ast.ClassDef)
    docs = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docs[name] = " ".join(text.split())
    return docs


def alternatives(annotation: Any) -> list[Any]:
    """Return the types that an annotation allows, without its validators."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in alternatives(member)]
    return [annotation]


# Commands

COMMANDS_INTRO = """\
# Commands

Run a command anywhere inside a project or a lab. Every command takes `--help`, and `--verbose` to log each step on
standard error. `overseer --version` prints the version, and `overseer --help-all` lists every command.

Name a task by any unique part of its id, or as `PROJECT/ID` in a lab. A command exits with 0 if it succeeded, with
1 if it was refused or failed, and with 2 if it was typed wrongly. These options mean the same wherever a usage line
shows them:"""

COMMON_OPTIONS = {
    "--dry-run": "Print the plan and change nothing.",
    "--format": "How to print the result.",
    "--yes": "Do not ask first.",
}


def commands_page() -> Iterator[str]:
    context = click.Context(cli, info_name="overseer")
    groups = grouped(cli.list_commands(context))
    yield COMMANDS_INTRO
    yield table(("Option", "Meaning"), ((f"`{name}`", text) for name, text in COMMON_OPTIONS.items()))
    yield "[JSON](json.md) describes what `--format json` prints. The commands of an ordinary day come first."
    index = (
        (heading, ", ".join(f"[`{name}`]({link(f'overseer {name}')})" for name in names))
        for heading, names in groups.items()
    )
    yield table(("Purpose", "Commands"), index)
    for heading, names in groups.items():
        yield f"## {heading}"
        for name in names:
            yield from describe_command(cli, name, context)


def describe_command(group: click.Group, name: str, parent: click.Context) -> Iterator[str]:
    """Describe one command of a group, and then those under it."""
    command = group.get_command(parent, name)
    if command is None or command.hidden:
        return
    context = click.Context(command, parent, name)
    path = f"overseer {name}" if group is cli else f"overseer {parent.info_name} {name}"
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    common = [each for each in options if COMMON_OPTIONS.get(each.opts[0], False) == each.help]
    own = [each for each in options if each not in common]
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != command.options_metavar]
    usage = [path, *["[OPTIONS]"] * bool(own), *(f"[{spelling(each, context)}]" for each in common), *arguments]
    yield f"{'###' if group is cli else '####'} {path}"
    yield f"```text\n{' '.join(usage)}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        # Click's mark for lines that it must not rewrap.
        yield f"```text\n{paragraph[2:]}\n```" if paragraph.startswith("\b\n") else paragraph
    yield table(("Option", "Meaning"), ((f"`{spelling(each, context)}`", meaning(each)) for each in own))
    if isinstance(command, click.Group):
        for subcommand in command.commands:
            yield from describe_command(command, subcommand, context)


def spelling(option: click.Option, context: click.Context) -> str:
    names = ", ".join([*option.opts, *option.secondary_opts])
    value = re.sub(r"(FLOAT|INTEGER)( RANGE)?", "NUMBER", option.make_metavar(context).strip("[]"))
    return names if option.is_flag else f"{names} {value}"


def meaning(option: click.Option) -> str:
    text = option.help or ""
    notes = [text, "Required." * option.required, "Repeatable." * (option.multiple and "Repeatable" not in text)]
    default = option.opts[0] if option.secondary_opts and option.default is True else option.default
    if default and type(default) in (str, int, float) and "default" not in text:
        notes.append(f"By default, `{default}`.")
    return " ".join(filter(None, notes))


# Settings

SETTINGS_INTRO = """\
# Settings

`overseer config show` prints every value with the file and line that set it, and `overseer config set KEY VALUE`
changes one. [`config/`](../../config) has annotated examples, and JSON Schemas for your editor.

| File | Path | Applies to |
|---|---|---|
| user | `~/.ace/overseer/config.yml` | Every lab and project of yours |
| lab | `.ace/overseer/config.yml` in the lab's folder | The lab itself |
| project | `.ace/overseer/config.yml` in a repository | That project |

Your file overrides the defaults, and a lab's or a project's file overrides yours. Mappings merge key by key, and
lists are replaced. A project does not inherit its lab's file, apart from the overseer's profile, `eyes.enabled`,
`eyes.restart_overseers`, `eyes.keep_awake`, `notify`, `prices`, `routines` and the limits that are marked below. A
relative path starts in the folder that holds `.ace`.

**Files** says which files may hold a setting; in any other it is an error. A lab that is itself a repository can
have tasks of its own, and so may also set all of `work`, `ship` and `roles`.

**Trust** says whether a change that arrives in a commit waits for `overseer trust`: see [Safety](../safety.md).
Your own file and your uncommitted edits never wait. `NAME` stands for a name that you choose, and `[]` for each
entry of a list."""

FILES: tuple[placement.Owner, ...] = ("user", "lab", "project")


class Setting(NamedTuple):
    keys: tuple[str, ...]
    field: FieldInfo
    text: str
    section: type[BaseModel]


def settings_page() -> Iterator[str]:
    settings = list(settings_of(Config))
    yield SETTINGS_INTRO
    yield " · ".join(f"[`{name}`]({link(name)})" for name in Config.model_fields)
    for name in Config.model_fields:
        own = [setting for setting in settings if setting.keys[0] == name]
        yield f"## {name}"
        yield own[0].section.__doc__ or ""
        rows = ((*setting_cells(each), files_for(each.keys), trust_for(each.keys)) for each in own)
        yield table(("Setting", "Default", "Meaning", "Files", "Trust"), rows)
    yield "## A lab's list of projects"
    yield "`.ace/lab/config.yml` makes its folder a lab. `overseer init` and `overseer projects add` write it."
    yield table(("Setting", "Default", "Meaning"), map(setting_cells, settings_of(LabConfig)))


def settings_of(section: type[BaseModel], above: tuple[str, ...] = ()) -> Iterator[Setting]:
    for name, field in section.model_fields.items():
        keys, kind = (*above, field.alias or name), alternatives(field.annotation)[0]
        if get_origin(kind) is dict and is_section(get_args(kind)[1]):
            yield from settings_of(get_args(kind)[1], (*keys, "NAME"))
        elif get_origin(kind) is tuple and is_section(get_args(kind)[0]):
            yield from settings_of(get_args(kind)[0], (*above, f"{keys[-1]}[]"))
        elif is_section(kind):
            yield from settings_of(kind, keys)
        elif text := attribute_docs(section).get(name):
            yield Setting(keys, field, text, section)
        else:
            raise SystemExit(f"{'.'.join(keys)} has no description. Add a docstring under {section.__name__}.{name}.")


def is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def setting_cells(setting: Setting) -> tuple[str, str, str]:
    name, kind, text = ".".join(setting.keys), alternatives(setting.field.annotation)[0], setting.text
    if get_origin(kind) is Literal and len(get_args(kind)) > 1:
        text += f" One of {codes(get_args(kind))}."
    if setting.keys[0] == "work" and setting.keys[1] in placement.SHARED_LIMITS:
        text += " In a lab's file, it also limits the projects."
    return f"`{name}`", default_of(setting.field), text


def default_of(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else codes([json.dumps(value).replace('"', "")])


def files_for(keys: tuple[str, ...]) -> str:
    """Name the files that may hold a setting, by asking the code that refuses it in the others."""
    if keys[0] == "roles":
        planner = is_allowed(("roles", "goal-planner", *keys[2:]), "lab")
        return "user, project" + "; lab for `goal-planner` and the bootstrap roles" * planner
    return ", ".join(owner for owner in FILES if is_allowed(keys, owner))


def is_allowed(keys: tuple[str, ...], owner: placement.Owner) -> bool:
    value: object = "set"
    for key in reversed(keys):
        value = {key.removesuffix("[]"): value}
    path = Path("/nowhere/.ace/overseer/config.yml")
    try:
        placement.refuse_misplaced(document_of(path, json.dumps(value)), owner, path)
    except OverseerError:
        return False
    return True


def trust_for(keys: tuple[str, ...]) -> str:
    name = ".".join(keys).replace("NAME", "*")
    patterns = {name, f"{keys[0]}.*", re.sub(r"\.max_\w+$", ".max_*", name)}
    if placement.is_users_own(keys):
        return ""
    if patterns & {*risks._HARMLESS}:
        return "no"
    if patterns & {*risks._LIMITS}:
        return "to raise it"
    if name in risks._STRICTEST:
        return f"unless `{risks._STRICTEST[name]}`"
    special = {"work.critical_paths": "unless it only adds", "profiles.*.harness": "if it drops `permissions`"}
    return special.get(name, "yes")


# JSON

JSON_INTRO = """\
# JSON

With `--format json`, a command prints one JSON object on standard output, and its warnings on standard error. A
failure is `{"status": "blocked", "message": "..."}`, with an exit status that is not 0. Most commands that change
something print a `status`, which is `dry_run` with `--dry-run`, and a `message` for a person. A report on one task,
asked for in a lab, also has its `project`.

A time that is a number is in seconds since the epoch. `?` marks a value that may be `null`. This page has the
reports that have a fixed type. To see any other, run its command with `--format json`."""

TYPES: dict[type, str] = {
    model.LabStatus: "LabStatus",
    Digest: "Digest",
    Entry: "DigestEntry",
    model.Why: "Why",
    model.PlanStatus: "PlanStatus",
    logs.Entry: "LogEntry",
    changes.Change: "Change",
    verdicts.Verdict: "Verdict",
    agents.Delivery: "Delivery",
    costs.Outcome: "RoleOutcome",
    initializing.Outcome: "InitOutcome",
    Finding: "DoctorFinding",
    origins.Setting: "Setting",
    Report: "StartReport",
    LabReport: "LabStartReport",
    Dispatch: "Dispatch",
    Gate: "Gate",
    Result: "ShipResult",
    PruneVerdict: "PruneVerdict",
}
"""The types that commands print, with their names on the page. Those that they contain are found from their fields."""

REPORTS = {
    "status": f"<LabStatus>, with `schema`: `{status.SCHEMA}`",
    "digest": f"<Digest>, with `schema`: `{digest.SCHEMA}`",
    "why": "<Why>. For a plan, also `tasks` and `parts`: list of <PlanTask>",
    "plan list": "`plans`: list of <PlanStatus>, and `count`",
    "plan show": "<PlanStatus>, with `goal`, `branch`, `file`, `text`, `warnings`, `questions` and `answers`",
    "logs": "`entries`: list of <LogEntry>, each with its `task`",
    "diff": "<Change>, with `files` and `patch`. For a plan, `parts` has one for each project",
    "approve, reject": "<Verdict>",
    "send": "<Delivery>, or the `status` `kept` for a message to a task or its coworker",
    "cost": f"`schema`: `{cost.SCHEMA}`; `total`: <Total>; `groups`: list of <Total>, each with its `key`; "
    "`budgets`: list of <Budget>; by role or profile, `outcomes`: list of <RoleOutcome>",
    "init": "<InitOutcome>",
    "doctor": "`status`, `root`, `message`, and `findings`: list of <DoctorFinding>",
    "config show": "`root`, `lab`, and `settings`: list of <Setting>",
    "start": "<StartReport> for a project, or <LabStartReport>",
    "work-on, handoff": "<Dispatch>",
    "gate": "<Gate>",
    "publish, merge, ship": "<ShipResult>",
    "prune": "`status`, `message`, `expired`, `problems`, and `worktrees`: list of <PruneVerdict>",
}
"""What each command prints. `<Name>` is a type."""

SCALARS = {str: "text", Path: "path", bool: "bool", int: "integer", float: "number", Any: "any", object: "any"}


def json_page() -> Iterator[str]:
    names = dict(TYPES)
    described: dict[type, str] = {}
    while pending := [kind for kind in names if kind not in described]:
        described |= {kind: describe_type(kind, names) for kind in pending}
    assert len(set(names.values())) == len(names), "Two types share a name. Give one another in TYPES."
    yield JSON_INTRO
    rows = (
        (codes(commands.split(", ")), re.sub(r"<(\w+)>", lambda name: f"[{name[1]}]({link(name[1])})", text))
        for commands, text in REPORTS.items()
    )
    yield table(("Command", "Prints"), rows)
    yield "## Kinds of need"
    yield "A need is something that waits for you. This is the `kind` of each, in `status` and `digest`."
    needs = ((f"`{kind}`", f"`{severity}`", words) for kind, (severity, words) in model.KINDS.items())
    yield table(("Kind", "Severity", "Meaning"), needs)
    yield "## Types"
    for kind in sorted(described, key=names.__getitem__):
        yield f"### {names[kind]}"
        yield described[kind]


def describe_type(kind: Any, names: dict[type, str]) -> str:
    """List a dataclass's fields: first those that need no comment, on one line."""
    hints, docs = get_type_hints(kind), attribute_docs(kind)
    typed = {field.name: f"`{field.name}` {type_name(hints[field.name], names)}" for field in fields(kind)}
    plain = ", ".join(text for name, text in typed.items() if name not in docs)
    commented = [f"{text}: {docs[name].replace('None', '`null`')}" for name, text in typed.items() if name in docs]
    return "\n".join(f"- {line}" for line in filter(None, (plain, *commented)))


def type_name(annotation: Any, names: dict[type, str]) -> str:
    """Say what a Python type becomes in JSON. Each dataclass that it meets is added to `names`."""
    kinds = alternatives(annotation)
    if len(kinds) > 1:
        known = (type_name(kind, names) for kind in kinds if kind is not NoneType)
        return " or ".join(known) + "?" * (NoneType in kinds)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return f"({codes(arguments, ' or ')})"
    if origin in (dict, Mapping):
        return "object"
    if origin in (list, tuple, Sequence):
        members = [type_name(each, names) for each in arguments if each is not ...]
        return f"list of {members[0]}" if len(members) == 1 else f"({', '.join(members)}) as a list"
    if isinstance(annotation, type) and is_dataclass(annotation):
        name = names.setdefault(annotation, annotation.__name__)
        return f"[{name}]({link(name)})"
    return SCALARS[annotation]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, page_text in pages().items():
        (FOLDER / file_name).write_text(page_text, encoding="utf-8")
