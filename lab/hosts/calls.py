"""Reading a project wherever it is.

A function marked `@anywhere` takes a root first. For a local root it is simply called. For a remote one, its
arguments go to the host, the same function runs there, and its result is checked against its annotation.
A call may be cut off and repeated, so it reads, or sets a state. Whatever else acts is carried as a whole command.
"""

import inspect
import os
import threading
from collections.abc import Callable, Iterable
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast, get_type_hints

from lab.errors import OverseerError
from lab.hosts.call_names import CALLS
from lab.remote_roots import HostDown, host_of, path_on_host, remote_root
from lab.roots import find_root, is_lab

if TYPE_CHECKING:
    from concurrent.futures import Future

Rest = ParamSpec("Rest")
Value = TypeVar("Value")

PATIENCE = 3
"""A read passes over a host that has owed an answer for so many seconds."""
_DEADLINE = 120
_SATELLITE = "."
_NAMES = {place: name for name, place in CALLS.items()}
_FUNCTIONS: dict[str, Callable[..., Any]] = {}


def anywhere(function: Callable[Concatenate[Path, Rest], Value]) -> Callable[Concatenate[Path, Rest], Value]:
    _FUNCTIONS[_name(function)] = function

    @wraps(function)
    def call(root: Path, /, *args: Rest.args, **options: Rest.kwargs) -> Value:
        if not host_of(root):
            return function(root, *args, **options)
        return cast(Value, _call(_lab(), PATIENCE, function, root, *args, **options))

    return call


def on_hosts(
    lab: Path, hosts: Iterable[str], function: Callable[..., Value], *args: Any, patience: float | None = PATIENCE
) -> dict[str, Value | OverseerError]:
    """Call an `@anywhere` function on the satellite of each host, all at once. A failure stands for its result."""

    def call(host: str) -> Value | OverseerError:
        try:
            return cast(Value, _call(lab, patience, function, remote_root(host, _SATELLITE), *args))
        except OverseerError as error:
            return error
        except OSError as error:
            return HostDown(f"{host}: {error}")

    started = {host: in_background(call, host) for host in hosts}
    return {host: future.result() for host, future in started.items()}


def at_project(
    lab: Path, project: str, function: Callable[..., Value], *args: Any, patience: float | None = None
) -> Value:
    """Call the `@anywhere` `function(lab, project, *args)` on the project's machine, where the lab is its satellite.

    With no `patience`, a link that is down is tried afresh, and the reply is awaited for as long as the link holds.
    """
    from lab.topology import remote_projects

    host = next((each.host for each in remote_projects(lab) if each.id == project), None)
    if not host:
        return function(lab, project, *args)
    return cast(Value, _call(lab, patience, function, remote_root(host, _SATELLITE), project, *args))


def ask_lab(satellite: Path, function: Callable[..., Value], *args: Any) -> Value:
    """On a host, call one of the few `@anywhere` functions that the lab lets it, on the lab itself."""
    return cast(Value, _call(satellite, PATIENCE, function, remote_root("lab", _SATELLITE), *args))


def in_background(work: Callable[..., Value], *args: object) -> "Future[Value]":
    """Start `work` in a thread that, unlike a pool's, does not hold up an exit by Ctrl-C."""
    from concurrent.futures import Future

    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(work(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def named(name: str) -> Callable[..., Any]:
    """Return the `@anywhere` function that has this name on the wire."""
    if name not in CALLS:
        from lab.hosts.dialing import our_version

        remedy = "Install the same version on both machines"
        raise OverseerError(f"Overseer {our_version()} there has no {name}", remedy)
    import_module(CALLS[name][0])
    return _FUNCTIONS[name]


def answer(satellite: Path, name: str, arguments: dict[str, Any]) -> Any:
    """The host's end of a call. It returns data for `encode`."""
    from lab.hosts.protocol import adapter, checked

    function = named(name)
    hints = _hints(function)
    root, *rest = (checked(hints[key], arguments.get(key)) for key in inspect.signature(function).parameters)
    value = function(satellite if root == Path(_SATELLITE) else Path.home() / root.expanduser(), *rest)
    return adapter(hints["return"]).dump_python(value, warnings=False)


def _call(lab: Path, patience: float | None, function: Callable[..., Any], root: Path, *args: Any, **more: Any) -> Any:
    from lab.hosts.client import channel
    from lab.hosts.protocol import Call, Failed, Malformed, Result, adapter, as_text, checked

    function, host = inspect.unwrap(function), host_of(root)
    hints, bound = _hints(function), inspect.signature(function).bind(path_on_host(root), *args, **more)
    bound.apply_defaults()
    arguments = {key: adapter(hints[key]).dump_python(value) for key, value in bound.arguments.items()}
    with channel(lab, host, patience) as link:
        link.socket.settimeout(_DEADLINE if patience else None)
        link.send(Call(os.urandom(8).hex(), _name(function), arguments))
        reply = link.receive()
    if isinstance(reply, Failed):
        raise (HostDown if reply.down else OverseerError)(as_text(reply.message))
    try:
        if not isinstance(reply, Result):
            raise Malformed("it sent the wrong kind of reply")
        return checked(hints["return"], as_text(reply.value))
    except (Malformed, RecursionError) as error:
        raise Malformed(f"the host '{host}' is not understood: {error}") from None


def _lab() -> Path:
    from lab import membership

    here = find_root(Path.cwd())
    return here if is_lab(here) else membership.lab_of(here) or here


def _name(function: Callable[..., Any]) -> str:
    return _NAMES[function.__module__, function.__name__]


@cache
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    return get_type_hints(function, include_extras=True)
