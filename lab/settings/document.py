"""A YAML file that can say on which line a value is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from lab.errors import OverseerError
from lab.formats import yamltext
from lab.system.files import MIB, read_text
from lab.text import one_line, suggest

Keys = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "model_type": "a mapping of keys to values",
    "dict_type": "a mapping of keys to values",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "text",
    "float_type": "a number",
    "float_parsing": "a number",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: dict[str, Any] = field(hash=False)

    def get(self, *keys: str | int) -> Any:
        """The value at `keys`, or None."""
        value: Any = self.data
        for key in keys:
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        return value

    def error(self, keys: Keys, cause: str, remedy: str) -> OverseerError:
        return OverseerError(cause, remedy, path=self.path, line=yamltext.line_of(self.text, keys))


def read_document(path: Path) -> Document | None:
    text = text_of(path)
    return None if text is None else document_of(path, text)


def text_of(path: Path) -> str | None:
    try:
        return read_text(path, MIB)
    except (FileNotFoundError, NotADirectoryError):
        if path.is_symlink():
            raise OverseerError("a link to a file that is missing", "Mend or remove it", path=path) from None
        return None
    except OSError as error:
        raise OverseerError(f"cannot be read: {error.strerror}", "Check its permissions", path=path) from None


@lru_cache(maxsize=8)  # The user's file and the lab's are read again for each project.
def document_of(path: Path, text: str) -> Document:
    data = yamltext.parse(text, path)
    if not isinstance(data, dict | None):
        raise OverseerError("expected a mapping", "Write sections as 'name:'", path=path, line=1)
    return Document(path, text, data or {})


def origin(documents: Sequence[Document], keys: Keys) -> Document:
    """The last of `documents` to set `keys`, or as much of them as any sets."""
    for length in range(len(keys), 0, -1):
        for document in reversed(documents):
            parent = document.get(*keys[: length - 1])
            if isinstance(parent, list) or (isinstance(parent, dict) and keys[length - 1] in parent):
                return document
    return documents[-1]


def validate(model: type[Model], data: object, documents: Sequence[Document]) -> Model:
    """Validate `data` as a `model`. An error names the file and line in `documents` that caused it."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also makes the right one missing, and it is the better clue.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys, kind = error["loc"], error["type"]
    name, parent = ".".join(map(str, keys)), ".".join(map(str, keys[:-1]))
    if kind == "extra_forbidden":
        cause, remedy = f"unknown key '{keys[-1]}' in {parent}", suggest(str(keys[-1]), _keys(model, keys[:-1]))
    elif kind == "missing":
        cause, remedy = f"{parent or 'the file'} has no '{keys[-1]}'", "Add it"
    elif kind in _EXPECTED:
        # The value is left out: under `env` or in a URL it may be a secret.
        cause, remedy = f"{name} has the wrong type", f"Write {_EXPECTED[kind]}"
    else:
        reason = error["msg"].removeprefix("Value error, ").replace("Tuple", "The list")
        cause, remedy = f"{name} is not valid", one_line(reason[0].upper() + reason[1:])
    raise origin(documents, keys).error(keys, cause, remedy)


def _keys(annotation: Any, keys: Keys) -> list[str]:
    """The keys that are allowed at `keys` inside a model."""
    for key in keys:
        if hasattr(annotation, "model_fields"):
            annotation = annotation.model_fields[key].annotation
        else:
            annotation = next(arg for arg in get_args(annotation) if hasattr(arg, "model_fields"))
        if isinstance(annotation, UnionType):  # An optional section.
            annotation = get_args(annotation)[0]
    return [each.alias or name for name, each in annotation.model_fields.items()]
