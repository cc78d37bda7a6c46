"""Re-export `lab.landing` under its released name."""

from lab.landing import Entry, has_landed

__all__ = ["Entry", "has_landed"]
