import pytest

from lab.errors import OverseerError
from lab.system.sqlite import Damaged, transaction

ONE = ["CREATE TABLE things (name TEXT)"]
TWO = [*ONE, "ALTER TABLE things ADD size DEFAULT 1"]


def test_a_file_is_upgraded_with_its_rows_and_then_refused_by_the_older_version(world):
    path = world.folder / "things.db"
    with transaction(path, ONE) as db:
        db.execute("INSERT INTO things VALUES ('kept')")
    with pytest.raises(KeyError), transaction(path, ONE) as db:
        db.execute("INSERT INTO things VALUES ('undone')")
        raise KeyError
    with transaction(path, TWO, write=False) as db:
        assert [dict(row) for row in db.execute("SELECT * FROM things")] == [{"name": "kept", "size": 1}]
        assert db.execute("PRAGMA journal_mode").fetchone()[0] == "wal"
    before = path.read_bytes()
    with pytest.raises(OverseerError, match="newer version"), transaction(path, ONE):
        pass
    assert path.read_bytes() == before

    path.write_bytes(before[:4096] + b"\xff" * 4096)
    with pytest.raises(Damaged), transaction(path, TWO) as db:
        db.execute("SELECT * FROM things")
