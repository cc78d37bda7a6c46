"""The task stores, by name."""

from lab.tasks.ace import Ace
from lab.tasks.backlog import Backlog
from lab.tasks.store import Store
from lab.tasks.task import PRIVATE

STORES: dict[str, Store] = {"ace": Ace(), "backlog": Backlog(), PRIVATE: Ace(private=True)}


def stores(private: bool) -> list[Store]:
    return [store for name, store in STORES.items() if (name == PRIVATE) == private]
