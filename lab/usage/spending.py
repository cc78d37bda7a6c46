"""A root's usage with the user's own prices applied, and the roots that share a lab's bill."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from lab import membership
from lab.errors import OverseerError
from lab.settings import Settings
from lab.settings.last_good import known_settings
from lab.settings.sections import Price
from lab.topology import load_topology
from lab.usage import Context, Spend, models, store, total
from lab.usage.schema import Priced
from lab.work import Work


def read_usage(
    settings: Settings, since: float = 0, seats: Collection[str] | None = None, by_time: bool = False
) -> store.Usage:
    """The user's prices are applied on reading, so that one added later also covers earlier calls."""
    lab = membership.lab_of(settings.root)
    layers = [known_settings(lab).config.prices if lab else {}, settings.config.prices]
    prices = {model.lower(): price for layer in layers for model, price in layer.items()}
    if not prices:
        return store.read(settings.root, since, seats, by_time)
    return store.read(settings.root, since, seats, by_time, partial(_with_price, prices))


def task_usage(settings: Settings, work: Work) -> store.Usage:
    return read_usage(settings, seats=[each.id for each in work.assignments])


def task_summary(settings: Settings, work: Work) -> str:
    """Describe a task's usage, as in `$1.20 at list prices; context: worker 41%`. Empty if no call is on record."""
    usage = task_usage(settings, work)
    fills = contexts(usage)
    by_role = {each.role: fills[each.id] for each in work.assignments if each.id in fills}
    context = "; context: " + ", ".join(f"{role} {fill}" for role, fill in by_role.items()) if by_role else ""
    return f"{total(usage.spends)} at list prices{context}" if usage.spends else ""


def contexts(usage: store.Usage) -> dict[str, Context]:
    """How full the conversation is of each seat whose newest run has said."""
    newest = {run.seat: run.progress for run in usage.runs}
    return {seat: Context(each.context, each.context_limit) for seat, each in newest.items() if each.context}


def lab_roots(lab: Path) -> dict[Path, str]:
    """The name of the lab and of each project that it lists or has started."""
    roots = {lab: lab.name, **membership.members(lab)}
    with suppress(OverseerError):  # With a broken list, the projects that it has started are still known.
        listed = {each.root: each.id for each in load_topology(lab) if each.root and not each.problem}
        roots |= {root: name for root, name in listed.items() if membership.lab_of(root) in (lab, None)}
    return roots


def _with_price(prices: Mapping[str, Price], spend: Spend, priced: Priced) -> Spend:
    """Put the user's price in place of any other. Dollars that came apart from their tokens stay, unless it is 0."""
    price = next((prices[name] for name in models.names(spend.model) if name in prices), None)
    if not price or (priced is Priced.APART and any(rate for _, rate in price)):
        return spend
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    fresh = spend.input * price.input + spend.output * price.output
    return spend._replace(usd=(fresh + spend.cache_read * cache_read + spend.cache_write * cache_write) / 1e6)
