"""List prices from genai-prices, which is imported only when a harness gave no price of its own."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from lab.usage import models

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

QUARTER_HOUR = 900
"""Every time zone's midnight, and every off-peak discount, begins on one."""


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""


class _Tier(NamedTuple):
    start: int
    """It applies to a call whose input, with the cache, is at least this."""
    per_call: float
    per_token: tuple[float, ...]


_tiers_by_price: dict[str, list[_Tier]] = {}


def list_price(model: str, tokens: Tokens, at: float, service_tier: str = "") -> float | None:
    """The price of one call in dollars, or None if it is unknown. A service tier that is not listed changes nothing."""
    if models.is_local(model):
        return 0.0
    whole_input = tokens.input + tokens.cache_read + tokens.cache_write
    for tier in _tiers(model, service_tier, int(at // QUARTER_HOUR)):
        if whole_input >= tier.start:
            return tier.per_call + sum(number * rate for number, rate in zip(tokens, tier.per_token, strict=True))
    return None


@lru_cache(maxsize=256)
def _tiers(model: str, service_tier: str, quarter: int) -> list[_Tier]:
    """The highest first. The library takes 0.4 ms a call, so it is asked only for each tier's rates."""
    from genai_prices.types import TieredPrices

    info = _find(model) if model else None
    if not info:
        return []
    moment = datetime.fromtimestamp(quarter * QUARTER_HOUR, UTC)
    price = info.get_prices(moment, {"service_tier": service_tier} if service_tier else None)
    rates = [rate for rate in vars(price).values() if rate is not None]
    if not rates:  # Listed with no price, which is not the same as free.
        return []
    if repr(price) not in _tiers_by_price:
        starts = {tier.start + 1 for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers}
        _tiers_by_price[repr(price)] = [_tier(price, start) for start in sorted({0, *starts}, reverse=True)]
    return _tiers_by_price[repr(price)]


def _tier(price: "ModelPrice", start: int) -> _Tier:
    """Work out the rates of the price tier that begins at `start`.

    Within a tier the price is linear, so each rate is what one more token adds.
    """
    from genai_prices import Usage

    base = Tokens(input=start, cache_write=1)
    probes = [base, *(base._replace(**{name: number + 1}) for name, number in base._asdict().items())]
    first, *others = (
        price.calc_price(
            Usage(
                input_tokens=probe.input + probe.cache_read + probe.cache_write,
                output_tokens=probe.output,
                cache_read_tokens=probe.cache_read,
                cache_write_tokens=probe.cache_write,
                cache_write_1h_tokens=probe.cache_write_1h,
            )
        )["total_price"]
        for probe in probes
    )
    rates = [other - first for other in others]
    per_call = first - sum(number * rate for number, rate in zip(base, rates, strict=True))
    return _Tier(start, float(per_call), tuple(map(float, rates)))


@lru_cache(maxsize=256)
def _find(model: str) -> "ModelInfo | None":
    """Look a model up under its provider, else under its maker, else as one of Bedrock's ids.

    A provider that the list does not know may be the user's own machine, so only a closed model has its maker's price.
    """
    from genai_prices import Usage, calc_price

    provider, name = models.split(model)
    bare = name.rpartition("/")[2]
    places: list[tuple[str, str | None]] = [(name, provider)] if provider else []
    if not provider or _is_listed(provider) or models.has_closed_weights(bare):
        places += [(bare, None), (bare, "aws")]
    for reference, provider_id in [] if models.has_ollama_tag(name) else places:
        with suppress(LookupError):
            return calc_price(Usage(input_tokens=0), reference, provider_id=provider_id).model
    return None


def _is_listed(provider: str) -> bool:
    from genai_prices.data import providers

    return any(listed.id == provider for listed in providers)
