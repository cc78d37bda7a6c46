"""Versioned JSON records that are read into, and written from, frozen dataclasses."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from lab.system.files import DamagedRecord, make_folders, read_record, write_record

Record = TypeVar("Record")


def load_record(path: Path, shape: type[Record]) -> Record | None:
    """Read and validate a record, or return None if there is no such file."""
    fields = read_record(path)
    if fields is None:
        return None
    try:
        record: Record = _decoder(shape).validate_python(fields)  # type: ignore[arg-type]
    except ValidationError:
        raise DamagedRecord(path) from None
    return record


def save_record(path: Path, record: Any) -> None:
    """Write a dataclass so that it survives a power cut. The state folder must exist; any below it is made."""
    make_folders(path.parent)
    write_record(path, asdict(record), durable=True)


@cache
def _decoder(shape: type) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
