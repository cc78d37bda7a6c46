"""Launch agents, in panes or in this terminal. The caller holds the lock of each seat."""

import marshal
import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from lab import runs
from lab.agents.guides import Guide
from lab.agents.profiles import Agent
from lab.agents.run_folders import new_folder
from lab.errors import OverseerError, describe
from lab.harnesses import Confinement, Launch
from lab.roots import eyes_pid_file
from lab.runs import Run, conversation, launcher, messages
from lab.runs.process_table import tmux_place
from lab.settings import Settings
from lab.system.environment import agent_environment, caller_environment
from lab.system.files import write_whole
from lab.system.ports import port_environment
from lab.system.processes import Process, identify, this_process
from lab.terminal import Pane, Terminal, Window

if TYPE_CHECKING:
    from lab.sandbox.layout import Workplace

_HANDOVER_SECONDS = 30


@dataclass(frozen=True)
class Order:
    """Everything needed to launch one agent."""

    root: Path
    seat: str
    cwd: Path
    label: str
    agent: Agent
    guide: Guide
    prompt: str
    timeout: float
    workspace: str = ""
    replaces: Sequence[Pane] = ()
    resume: str | None = None
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Variables for this agent alone."""
    confine: "tuple[Settings, Workplace] | None" = None
    """For a coworker: the settings that confine it, and where it works."""


@dataclass(frozen=True)
class _Prepared:
    order: Order
    folder: Path
    argv: list[str]
    env: dict[str, str] = field(repr=False)


def find_program(agent: Agent, caller: Mapping[str, str] | None = None) -> str:
    """Find an agent's program on the PATH that the agent will have. `caller` is the result of `caller_environment`."""
    name = agent.harness.program
    found = shutil.which(name, path=agent.env.get("PATH") or (caller or caller_environment())["PATH"])
    if not found:
        cause = f"the program '{name}' of the profile '{agent.name}' was not found"
        raise OverseerError(cause, "Install it, or choose another harness in .ace/overseer/config.yml")
    return os.path.abspath(found)


def launch(terminal: Terminal, orders: Sequence[Order], seen: Sequence[Pane]) -> list[Run | OverseerError]:
    """Open a pane for each order, side by side. One failure stops no other."""
    results: dict[int, Run | OverseerError] = {}
    ready: dict[int, tuple[_Prepared, FileIO]] = {}
    caller = caller_environment()
    with ExitStack() as pipes:
        for index, order in enumerate(orders):
            try:
                prepared = _prepare(order, caller)
                os.mkfifo(prepared.folder / "launch", 0o600)
                pipe = FileIO(os.open(prepared.folder / "launch", os.O_RDWR | os.O_NONBLOCK), "w")
                ready[index] = prepared, pipes.enter_context(pipe)
            except (OverseerError, OSError) as error:
                results[index] = OverseerError(describe(error))
        panes = terminal.open([_window(prepared) for prepared, _ in ready.values()], seen)

        unsent: dict[int, bytes] = {}
        for (index, (prepared, _)), pane in zip(ready.items(), panes, strict=True):
            try:
                if not isinstance(pane, Pane):
                    raise pane
                process = identify(pane.pid)
                if not process:
                    raise OverseerError("its pane closed at once", "Try again")
                results[index] = _record(prepared, process, pane)
                unsent[index] = marshal.dumps((prepared.argv, prepared.env, str(prepared.order.cwd)))
            except (OverseerError, OSError) as error:
                results[index] = OverseerError(describe(error))

        deadline = time.monotonic() + _HANDOVER_SECONDS
        while unsent and time.monotonic() < deadline:
            for index, data in list(unsent.items()):
                unsent[index] = data[ready[index][1].write(data) or 0 :]
                run = results[index]
                if isinstance(run, Run) and (run.began or not run.process.alive()):
                    del unsent[index]
            time.sleep(0.005)
    return [results[index] for index in range(len(orders))]


def become(order: Order) -> NoReturn:
    """Replace this process with the agent. It keeps our pid, and the seat's lock ends with the exec."""
    prepared = _prepare(order, caller_environment())
    _record(prepared, this_process(), None)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    launcher.become(prepared.argv, prepared.env, str(order.cwd))


def _prepare(order: Order, caller: Mapping[str, str]) -> _Prepared:
    runs.refuse_sandbox()
    agent = order.agent
    confinement: Confinement = "none"
    if order.confine:
        from lab.agents import confining  # An overseer's start does without it.

        confinement = confining.confinement_of(order.confine[0], agent)
        agent = confining.as_confined(agent, confinement)
    program = find_program(agent, caller)
    folder = new_folder(order.root, order.seat)
    instructions = folder / "instructions.md"
    write_whole(instructions, order.guide.text)
    if order.seat != runs.OVERSEER:
        (folder / conversation.FILE).touch()
    message_id = messages.new_id(folder)
    command = agent.harness.command(
        Launch(
            run=folder,
            root=order.root,
            cwd=order.cwd,
            profile=agent.profile,
            instructions=instructions,
            prompt=messages.stamped(order.prompt, message_id),
            resume=order.resume,
            env={**caller, **agent.env},
            coworker=order.seat != runs.OVERSEER,
            confinement=confinement,
        )
    )
    carried = command.carries_prompt
    messages.send(
        folder, order.prompt, messages.FIRST, message_id=message_id, timeout=order.timeout, in_arguments=carried
    )
    added = {**agent.env, **command.env, "OVERSEER_EYES_PID_FILE": str(eyes_pid_file(order.root))}
    if order.seat != runs.OVERSEER:
        added |= port_environment(order.cwd)
    if order.secrets:  # Eyes that it revived could have neither its token nor the one that this replaces.
        added["OVERSEER_EYES_PID_FILE"] = ""
    argv, env = [*command.wrapper, program, *command.args], agent_environment(caller, added, folder, order.secrets)
    if order.confine:
        given = [*agent.env, *order.secrets]
        argv = [*confining.wrapper(*order.confine, agent, folder, argv, env, given, command.stand_ins), *argv]
    return _Prepared(order, folder, argv, env)


def _window(prepared: _Prepared) -> Window:
    order = prepared.order
    argv = [sys.executable, "-I", "-S", launcher.__file__, str(prepared.folder / "launch")]
    return Window(order.workspace, order.label, order.root, order.cwd, argv, order.replaces)


def _record(prepared: _Prepared, process: Process, pane: Pane | None) -> Run:
    """Save the run's record. With no `pane` of its own, the agent runs in this command's terminal."""
    order = prepared.order
    server, pane_id = (pane.server, pane.id) if pane else tmux_place(os.environ)
    run = Run(
        folder=prepared.folder,
        harness=order.agent.profile.harness,
        profile=order.agent.name,
        profile_digest=order.agent.digest,
        guide_digest=order.guide.digest,
        started_at=time.time(),
        process=process,
        server=server,
        pane=pane_id,
        workspace=pane.workspace if pane else None,
        foreground=pane is None,
        resume=order.resume,
    )
    runs.save(run)
    return run
