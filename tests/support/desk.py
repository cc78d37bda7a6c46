"""The ledger and the wakes of one seat, with the test playing the sources, the courier and the clock."""

import time

from lab import runs
from lab.agents.run_folders import new_folder
from lab.runs import courier, messages
from lab.runs.state import read_state
from lab.settings.sections import Eyes
from lab.system.processes import this_process
from observe.ledger import rows as ledger
from observe.ledger.database import use
from observe.ledger.pending import pending_changes
from observe.reading import Reading
from observe.rows import make_row
from overseer.daemon.wakes import visit


def row(key, value, open=True, **facts):
    return make_row(key, "things", str(value), {"value": value, **facts}, open=open)


class Desk:
    def __init__(self, root, seat=runs.OVERSEER, **config):
        root.mkdir(exist_ok=True)
        self.root, self.seat, self.config, self.readings = root, seat, Eyes(**config), {}

    def launch(self, *outcome, **fields):
        """A new run, whose first turn goes as `take` would have it."""
        with runs.hold_seat(self.root, self.seat):
            folder = new_folder(self.root, self.seat)
        self.run = runs.Run(folder, "test", "", "", "", time.time(), this_process(), None, None, None, False, None)
        runs.save(self.run)
        messages.send(folder, "Begin", messages.FIRST)
        self.take(*outcome, **fields)
        return self

    def see(self, *rows, since=None, **fields):
        self.readings["things"] = reading = Reading(rows, **fields)

        def record(db):
            ledger.begin(db, ["things"])
            return ledger.record(db, "things", reading, ledger.newest(db) if since is None else since)

        return use(self.root, record)

    def visit(self, later=0):
        return visit(self.run, self.config, self.readings, True, read_state(self.run), time.time() + later)

    def take(self, *events, **fields):
        """The message in the inbox, if any. Its turn then signals `events`; by default it goes well."""
        if text := courier.take(str(self.run.folder)):
            self.signal("accepted", message=courier.message_id(text))
            for event in events or ("working", "idle"):
                self.signal(event, **fields if event == "error" else {})
        return text

    def signal(self, event, **fields):
        courier.signal(str(self.run.folder), event, **fields)

    def wake(self, *events, later=0, **fields):
        self.visit(later)
        return self.take(*events, **fields)

    def pending(self):
        return {change.key: change.revision for change in pending_changes(self.root, self.seat)}
