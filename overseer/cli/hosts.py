"""`overseer hosts`."""

import os
import sys
from pathlib import Path

import click

from lab.errors import OverseerError
from lab.remote_roots import host_of, path_on_host
from lab.text import one_line, suggest
from overseer.cli._hosts import acts_once
from overseer.cli._output import current_root, format_option, print_json, print_table, say


def _lab() -> Path:
    from overseer.agents import lab_around

    return lab_around(current_root())


@click.group(invoke_without_command=True)
@format_option()
@click.pass_context
def command(ctx: click.Context, output: str) -> None:
    """List the lab's hosts and their links, or run a command on one."""
    if ctx.invoked_subcommand:
        return
    from overseer.hosts.listing import host_entries

    entries = host_entries(_lab())
    if output == "json":
        print_json({"hosts": entries, "count": len(entries)})
    elif entries:
        styles = {"up": "green", "down": "red"}
        rows = [(e.name, (e.link, styles[e.link]), e.version, ", ".join(e.projects), e.satellite) for e in entries]
        print_table(("Host", "Link", "Overseer", "Projects", "Satellite"), rows)
        for entry in entries:
            if entry.problem:
                say(f"\n{entry.problem}")
    else:
        say("No project of this lab is on another host. `overseer projects add HOST:PATH` adds one.")
    sys.exit(any(entry.problem for entry in entries))


@command.command(context_settings={"allow_interspersed_args": False})
@click.argument("where")
@click.argument("words", nargs=-1, required=True, metavar="COMMAND...")
def run(where: str, words: tuple[str, ...]) -> None:
    """Run `overseer COMMAND...` in a remote project's folder, or in the lab that a host keeps for this one.

    WHERE is the project's id, the host's name, or HOST:PATH.
    """
    from lab.hosts.dialing import configured_hosts
    from lab.topology import remote_projects
    from overseer.hosts import carrying

    lab, argv = _lab(), list(words[1:] if words[0] == "--" else words)
    places: dict[str, tuple[str, str | None]] = {name: (name, None) for name in configured_hosts()}
    places |= {each.id: (each.host, each.id) for each in remote_projects(lab) if each.host}
    if host_of(Path(where)) in places:
        places[where] = where.partition(":")[0], str(path_on_host(Path(where)))
    if where not in places:
        raise OverseerError(f"'{one_line(where, 80)}' is no host and no remote project", suggest(where, places))
    host, folder = places[where]
    if argv[:1] == ["attach"]:
        carrying.attach(lab, host, folder, argv[-1] if argv[1:] else None)
    if (argv[:1] in (["board"], ["demo"], ["start"]) and not argv[1:]) or argv[:1] == ["web"] or "--watch" in argv:
        raise OverseerError("that command takes over a terminal, and cannot be carried", "Log in to the host for it")
    sys.exit(carrying.Trip(lab, host, argv, folder, once=_acts(argv)).run())


def _acts(argv: list[str]) -> bool:
    ctx = click.get_current_context()
    found: click.Command | None = ctx.find_root().command
    for word in argv:
        if isinstance(found, click.Group):
            found = found.get_command(ctx, word)
    return found is not None and any(each.name == "dry_run" for each in found.params) and acts_once(argv)


@command.command(hidden=True)
def serve() -> None:
    """Be the host's end of a link, on standard input and output. A lab runs this for you."""
    from overseer.hosts import serving
    from overseer.permissions import require

    require("hosts serve")
    serving.serve()


@command.command(hidden=True)
@click.argument("place")
def attach(place: str) -> None:
    """Be the host's end of `overseer attach`. A lab runs this for you."""
    from overseer import agents
    from overseer.hosts.satellite import satellite_path

    try:
        key, lab, folder, name = os.fsdecode(bytes.fromhex(place)).split("\0")
    except ValueError:
        raise click.UsageError("Use `overseer attach PROJECT`.") from None
    root = satellite_path(key, lab)
    if folder:
        root = Path(folder).expanduser() if folder.startswith(("/", "~")) else agents.named_seat(root, folder).root
    agents.attach(agents.named_seat(root, name or None))
