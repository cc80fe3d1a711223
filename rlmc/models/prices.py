"""Dollars per token, from the user or from the table that ships with DSPy."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import Any

_ABOVE = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@dataclass(frozen=True)
class Rates:
    input: float
    output: float
    cache_read: float
    cache_write: float
    above: float = 0
    """These rates apply to requests with more input tokens than this."""

    def times(self, factor: float) -> "Rates":
        *rates, above = astuple(self)
        return replace(Rates(*(rate * factor for rate in rates)), above=above)


@dataclass(frozen=True)
class Price:
    tiers: tuple[Rates, ...]

    @staticmethod
    def per_million(sent: float, received: float, cache_write_factor: float = 1) -> "Price":
        sent, received = sent / 1e6, received / 1e6
        return Price((Rates(sent, received, sent, sent * cache_write_factor),))

    @staticmethod
    def from_table(entry: Mapping[str, Any], service_tier: str | None) -> "Price | None":
        service = f"_{service_tier}" if service_tier else ""
        tiers = [_rates(entry, "", service, 0)]
        tiers += [_rates(tier, "", "", tier["range"][0]) for tier in _ranges(entry)]
        for long in filter(None, map(_ABOVE.fullmatch, entry)):
            tiers.append(_rates(entry, long[1], service, int(long[2]) * 1000))
        known = sorted(filter(None, tiers), key=lambda rates: rates.above)
        return Price(tuple(known)) if known and known[0].above == 0 else None

    def times(self, factor: float) -> "Price":
        return Price(tuple(rates.times(factor) for rates in self.tiers))

    def cost(self, sent: int, received: int, cache_read: int = 0, cache_write: int = 0) -> float:
        rates = self._reached(sent)[-1]
        fresh = max(0, sent - cache_read - cache_write)
        cached = cache_read * rates.cache_read + cache_write * rates.cache_write
        return fresh * rates.input + cached + received * rates.output

    def worst(self, sent: int, received: int) -> float:
        return max(
            sent * max(rates.input, rates.cache_write) + received * rates.output
            for rates in self._reached(sent)
        )

    def _reached(self, sent: int) -> list[Rates]:
        return [rates for rates in self.tiers if rates.above < max(sent, 1)]


def _ranges(entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [tier for tier in entry.get("tiered_pricing", ()) if "range" in tier]


def _rates(entry: Mapping[str, Any], length: str, service: str, above: float) -> Rates | None:
    def rate(name: str) -> Any:
        keys = (name + length + service, name + length, name)
        return next((entry[key] for key in keys if entry.get(key) is not None), None)

    sent, received = rate("input_cost_per_token"), rate("output_cost_per_token")
    if sent is None or received is None:
        return None
    return Rates(
        sent,
        max(received, rate("output_cost_per_reasoning_token") or 0),
        rate("cache_read_input_token_cost") or sent,
        rate("cache_creation_input_token_cost") or sent,
        above,
    )
