"""Reading the guide that an agent is to follow."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import handbook
from lab.errors import OverseerError
from lab.system.files import MIB, read_text
from lab.text import suggest


@dataclass(frozen=True)
class Guide:
    source: str
    """The reference as it was written."""
    path: Path
    text: str = field(repr=False)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()[:16]


def named_guide(reference: str, root: Path) -> Guide:
    """Load the guide with a reference such as `wfi://a/b`. The scheme may be left out."""
    name = reference.removeprefix(handbook.SCHEME)
    path = handbook.resolve(name, root)
    if not path:
        raise OverseerError(f"there is no guide {handbook.SCHEME}{name}", suggest(name, handbook.guides(root)))
    return guide_at(handbook.SCHEME + name, path)


def guide_at(source: str, path: Path) -> Guide:
    try:
        text = read_text(path, MIB)
    except OSError as error:
        raise OverseerError(f"cannot read the guide {path}: {error.strerror}", "Correct the path") from None
    if not text.strip():
        raise OverseerError(f"the guide {path} is empty", "Write the instructions in it")
    return Guide(source, path, text)
