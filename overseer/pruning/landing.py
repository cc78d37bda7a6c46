"""The released home of `lab.landing`."""

from lab.landing import Entry, has_landed

__all__ = ["Entry", "has_landed"]
