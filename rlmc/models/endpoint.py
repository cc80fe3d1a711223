"""A model ready for use: its engine, its limits, and what a run has learnt about it."""

import math
import os
from dataclasses import dataclass
from typing import Any

from rlmc.errors import Refused
from rlmc.models.exchange import Engine, Reply, Request
from rlmc.models.model import Model
from rlmc.models.prices import Price
from rlmc.models.usage import Usage

_ASSUMED_CONTEXT = 128_000  # an overflow corrects it, at the price of one rejected request
_ASSUMED_OUTPUT = 32_768
_THINKING = 4096


@dataclass(eq=False)
class Endpoint:
    name: str
    model: Model
    engine: Engine
    identity: Any
    """All that could change an answer, for the cache's key. It holds no secret."""
    price: Price | None
    stated_context: int | None
    most_output: int
    embedded: bool = False
    batches: int = 3
    """An embedded model's requests in flight: enough to keep every core busy."""
    surplus: int = 0
    """Output tokens that the provider allows on top of a request's limit."""
    thinking: int = 0
    """Room for reasoning in each output limit."""
    takes_schemas: bool = True
    cold: bool = False
    """Ask at temperature 0: the user set none, and the model takes one."""
    overhead: int = 0
    """Input tokens that the server was seen to add beyond what we allow for."""

    def __post_init__(self) -> None:
        self.context = int(min(self.stated_context or _ASSUMED_CONTEXT, self.model.tpm or math.inf))

    def ceiling(self, tokens: int) -> int:
        """The largest output limit for an input of this size. Tokenizers differ a little."""
        return min(self.most_output, int(self.context * 0.95) - tokens)

    def usage(self, sent: int, received: int) -> Usage:
        return Usage(1, sent, received, self.price.cost(sent, received) if self.price else 0.0)

    def worst(self, request: Request) -> Usage:
        sent = request.most_tokens + self.overhead
        received = request.limit * max(1, len(request.prompts)) + self.surplus
        return Usage(1, sent, received, self.price.worst(sent, received) if self.price else 0.0)

    def billed(self, request: Request, reply: Reply) -> Usage:
        """What a reply leaves unreported is taken at its worst."""
        worst = self.worst(request)
        sent = reply.input_tokens or worst.input_tokens
        reported = reply.output_tokens or (reply.output_tokens == 0 and not reply.text)
        received = (reply.output_tokens or 0) if reported else worst.output_tokens
        if not self.price:
            return Usage(1, sent, received)
        if not reply.input_tokens:
            return Usage(1, sent, received, self.price.worst(sent, received))
        cached = reply.cache_read_tokens, reply.cache_write_tokens
        return Usage(1, sent, received, self.price.cost(sent, received, *cached))


def connect(model: Model) -> Endpoint:
    """Look the model up. Nothing is sent, downloaded or loaded."""
    if isinstance(model.name, str) and model.name.startswith("local/") and not model.api_base:
        return _embedded(model)
    # Otherwise DSPy and litellm fetch a price table on import, and litellm reads .env files.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    from rlmc.models.provider import Provider

    provider = Provider(model)
    facts, settings = provider.facts(), provider.settings
    reasons = bool(facts.get("supports_reasoning") or provider.reasons)
    listed = Price.from_table(facts, settings.get("service_tier"))
    asked = settings.get("max_tokens") or settings.get("max_completion_tokens")
    return Endpoint(
        provider.name,
        model,
        provider,
        provider.identity,
        Price.per_million(*model.price) if model.price else listed,
        model.context or facts.get("max_input_tokens"),
        asked or facts.get("max_output_tokens") or _ASSUMED_OUTPUT,
        surplus=provider.surplus,
        thinking=provider.thinking_budget or (_THINKING if reasons else 0),
        cold=not reasons and "temperature" not in settings,
    )


def _embedded(model: Model) -> Endpoint:
    from rlmc.models.embedded import CONTEXT, MOST_OUTPUT, Embedded

    if model.price or model.context:
        raise Refused(f"{model.name} is free and reads {CONTEXT} tokens. Drop price and context.")
    engine = Embedded(model.name.removeprefix("local/"))
    free = Price.per_million(0, 0)
    return Endpoint(model.name, model, engine, model.name, free, CONTEXT, MOST_OUTPUT, True)
