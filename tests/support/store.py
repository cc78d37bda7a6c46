"""Reaching into a root's store, to make it what no command would."""

import sqlite3
from contextlib import closing

from lab import state
from lab.state.backup import backup_file
from lab.state.schema import store_file


def make_store_newer(root):
    with state.transaction(root):
        pass
    with closing(sqlite3.connect(store_file(root))) as db:
        db.execute("PRAGMA user_version = 99")


def lose_store(root):
    for path in (store_file(root), backup_file(root)):
        path.unlink()
