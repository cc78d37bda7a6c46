"""Each host's link, and what `doctor` finds on the host itself."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lab.errors import OverseerError
from lab.hosts import dialing
from lab.hosts.calls import anywhere, on_hosts
from lab.hosts.protocol import VERSION
from observe.mirrors.mirror import read_mirrors
from overseer.addressing import lab_hosts
from overseer.doctor.finding import Finding

_PROGRAMS = ("harness", "tmux", "git")
_BARE_PATH = (
    "Over ssh, PATH is not that of a login shell: set it in the host's ~/.bashrc above any test for an interactive "
    "shell, or in `overseer` through a wrapper script."
)


@anywhere
def examine_satellite(satellite: Path, deep: bool) -> list[Finding]:
    from overseer.doctor import examine

    return examine(satellite, deep)


def examine(lab: Path, deep: bool) -> Iterator[Finding]:
    answers = on_hosts(lab, lab_hosts(lab), examine_satellite, deep, patience=None)
    for host, mirror in read_mirrors(lab, list(answers)).items():
        found = answers[host]
        if isinstance(found, OverseerError):
            cause = OverseerError(mirror.cause) if mirror.cause else found
            yield Finding("host", host, "error", str(cause), str(OverseerError(mirror.remedy or "Try again")))
            continue
        yield Finding("host", host, "ok", f"Overseer {mirror.installed}, protocol {VERSION}")
        for each in found:
            if each.check in _PROGRAMS and each.status == "error" and dialing.find_host(host).ssh:
                each = replace(each, remedy=f"{each.remedy} {_BARE_PATH}".strip())
            yield replace(each, subject=f"{each.subject} on {host}" if each.subject else host)
