"""Going on past a failure, so that one project's trouble stops no other."""

from collections.abc import Iterator
from contextlib import contextmanager

from lab.errors import OverseerError, describe


@contextmanager
def noting(problems: list[str], prefix: str = "", *, reraise: bool = False) -> Iterator[None]:
    """Add an expected failure of the block to `problems`, after `prefix`. With `reraise`, let it through instead."""
    try:
        yield
    except (OverseerError, OSError) as error:
        if reraise:
            raise
        problems.append(prefix + describe(error))
