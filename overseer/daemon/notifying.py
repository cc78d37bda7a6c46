"""Telling the Captain of each new need, once. By default a notice names the project and the kind, and nothing else.

The local channels are served here. What goes to ntfy or Apprise is put in the root's outbox, for `delivering`.
"""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection

from lab.settings import Settings
from lab.settings.last_good import known_settings
from lab.settings.sections import Notify
from lab.text import one_line
from observe.ledger.database import get, log, note, peek, put, use
from observe.ledger.records import outbox_file
from observe.mirrors.needs import host_needs
from observe.model import KINDS, Need, Place, agents_of
from observe.status import recall
from observe.status.project import read_project
from observe.status.reading import place_of
from overseer.daemon.restarts import next_restart
from overseer.notify import quiet
from overseer.notify.local import announce, run_command, settings_for

_NOTIFIED = "notified"
_MOST_REMEMBERED = 1000
_HIDDEN = ("question:", "approval:", "secret:", "stale:", "work_failed:", "attempts_spent:")
"""The needs that a file which cannot be read may hide."""


def notify(root: Path, all_read: bool) -> bool:
    """Notify of the new needs in `root`. Return whether time alone may bring more, as while an agent starts.

    Until the eyes have `all_read` its sources, no need counts as over: it may only not have been seen yet.
    """
    place = place_of(root)
    status = read_project(place, quick=True)
    needs = {need.key: need for need in status.needs if need.root == root}
    hosts = host_needs(place)
    needs |= hosts.needs
    recall.keep(root, list(needs.values()))
    needs |= {warning.key: warning for warning in status.warnings if warning.root == root}
    known: list[str] = json.loads(peek(root, lambda db: get(db, _NOTIFIED) or "[]", "[]"))
    starting = any(agent.starting for agent in agents_of(status.agent, status.work or ()))
    if not (needs or known or outbox_file(root).exists()):
        return starting
    # While something local cannot be read, a need that is not seen may still be there.
    unreadable = any(
        need.kind == "invalid" or (need.kind == "degraded" and not need.subject.startswith("remote"))
        for need in needs.values()
    )

    def may_be_hidden(key: str) -> bool:
        return not all_read or key in hosts.unseen or (unreadable and key.startswith(_HIDDEN))

    settings = settings_for(place)
    config = settings.config.notify
    needs = {key: need for key, need in needs.items() if key in known or not _will_be_restarted(need)}
    untold = [need for key, need in needs.items() if key not in known]
    held = {need.key for need in untold if quiet.holds(config.quiet_hours, need.kind, time.time())}
    new = [need for need in untold if need.key not in held]
    unseen = [key for key in known if key not in needs and may_be_hidden(key)][:_MOST_REMEMBERED]
    told = [key for key in [*needs, *unseen] if key not in held]

    def remember(db: Connection) -> None:
        put(db, _NOTIFIED, json.dumps(told))
        for need in new:
            note(db, f"The Captain is told: {KINDS[need.kind][1]} ({one_line(need.subject, 200)}).")

    if set(told) != set(known):
        use(root, remember)  # First, so that eyes which keep dying do not keep notifying.
    try:
        if config.needs_outbox:
            from overseer.notify import notice, outbox

            ours = [need for key, need in needs.items() if key not in hosts.sent_by_host]
            outbox.update(root, notice.compose(root, ours, config), held, may_be_hidden)
        elif not settings.stand_in:
            outbox_file(root).unlink(missing_ok=True)  # Its buttons must not work again if ntfy is switched back on.
    finally:
        for project in dict.fromkeys(need.project for need in new):
            _send(replace(place, name=project), settings, [need for need in new if need.project == project])
    return starting


def _will_be_restarted(need: Need) -> bool:
    """Whether the need is a death that the eyes are about to mend. It is announced only if they give up."""
    return need.kind == "dead" and next_restart(need.root) is not None


def _send(place: Place, settings: Settings, needs: Sequence[Need]) -> None:
    config = settings.config.notify
    if config.detail != "kind":
        from lab.work.secrets import masked

        needs = [replace(need, summary=masked(known_settings(place.root), need.summary)) for need in needs]
    kinds = Counter(KINDS[need.kind][1] for need in needs)
    words = "; ".join(text if number == 1 else f"{text} ({number})" for text, number in kinds.items())
    if config.detail != "kind" and len(needs) == 1:
        words += f": {needs[0].summary}"
    announce(place, config, f"Overseer, {place.name}: {words}")
    for need in needs if config.command else ():
        failure = run_command(config, _fields(config, need), settings.root)
        if failure:
            log(place.root, f"notify.command failed: {failure}")


def _fields(config: Notify, need: Need) -> dict[str, str]:
    fields = {"id": need.key, "project": need.project, "kind": need.kind, "severity": need.severity}
    fields["message"] = f"{need.project}: {KINDS[need.kind][1]}"
    return fields if config.detail == "kind" else fields | {"summary": need.summary}
