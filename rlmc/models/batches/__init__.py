"""Providers' batch APIs, which answer within a day or two at a lower price."""

from rlmc.models.batches.anthropic import AnthropicBatches
from rlmc.models.batches.base import BatchAPI
from rlmc.models.batches.gemini import GeminiBatches
from rlmc.models.batches.openai import OpenAIBatches
from rlmc.models.endpoint import Endpoint
from rlmc.models.prices import Price

_APIS: dict[str, type[BatchAPI]] = {
    "openai": OpenAIBatches,
    "openai-chat": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "gemini": GeminiBatches,
}
_USUAL_DISCOUNT = 0.5


def batch_api(endpoint: Endpoint) -> BatchAPI | None:
    """None if the model has none. Nothing is sent."""
    route = getattr(endpoint.engine, "route", None)
    api = _APIS.get(route.provider) if route and route.is_native else None
    return api(endpoint.engine) if api else None  # type: ignore[arg-type]


def batch_price(endpoint: Endpoint) -> Price | None:
    """The table's, or else half of the usual price."""
    facts = getattr(endpoint.engine, "facts", {})
    if "input_cost_per_token_batches" in facts and not endpoint.model.price:
        return Price.from_table(facts, "batches")
    return endpoint.price and endpoint.price.times(_USUAL_DISCOUNT)
