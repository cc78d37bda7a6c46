"""Whether anything will wake each running agent."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from lab import runs
from lab.errors import OverseerError
from observe.status.eyes import read_status
from overseer.doctor.finding import Finding
from overseer.eyes.arming import enabled
from overseer.starting.targets import Target


def examine(targets: Mapping[str, Target]) -> Iterator[Finding]:
    for name, target in targets.items():
        status = read_status(target.root)
        for error in status.errors:
            yield Finding("eyes", name, "warning", error, "Mend that, then see `overseer eyes status`.")
        if status.running and (held := status.breaker):
            message = f"The {held['seat']}'s wakes are held: {held['reason'].rstrip('.')}."
            yield Finding("eyes", name, "warning", message, "Mend the cause, then run `overseer eyes resume`.")
        elif status.running:
            yield Finding("eyes", name, "ok", f"running (pid {status.pid})")
        elif not status.enabled or (target.lab and not enabled(target.lab)):
            yield Finding("eyes", name, "ok", "disabled in the settings")
        elif _has_agent(target):
            message = "The background process is not running, so nothing will wake its agent."
            yield Finding("eyes", name, "warning", message, "Run `overseer eyes start`.")
        else:
            yield Finding("eyes", name, "ok", "the background process starts with the first task")


def _has_agent(target: Target) -> bool:
    with suppress(OverseerError, OSError):  # A record that cannot be read is a finding of its own.
        run = runs.latest(target.root)
        return bool(run and run.process.alive() is not False)
    return False
