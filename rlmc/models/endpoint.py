"""A model ready for use: its engine, its prices and its limits, as far as they are known."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Refused
from rlmc.models.exchange import Engine, Reply, Request
from rlmc.models.model import Model
from rlmc.models.picture_tokens import is_text_only
from rlmc.models.prices import Price
from rlmc.models.usage import Usage

_ASSUMED_CONTEXT = 128_000  # an overflow corrects it, at the price of one rejected request
_ASSUMED_OUTPUT = 32_768
_THINKING = 4096
_CACHE_WRITE = 1.25  # times the input price
# Tokens a request, by effort. These are guesses: only a request can tell.
_LIKELY_REASONING = {"minimal": 100, "low": 500, "medium": 2000, "high": 6000}
_LIKELY_REASONING |= {"xhigh": 12_000, "max": 16_000}


@dataclass(eq=False)
class Endpoint:
    """A run corrects these figures from what it sees: see `rlmc.models.adaptation`."""

    name: str
    model: Model
    engine: Engine
    identity: Any
    """All that could change an answer, for the cache's key. It holds no secret."""
    price: Price | None
    stated_context: int | None
    most_output: int
    embedded: bool = False
    concurrency: int = 3
    """An embedded model's requests in flight: enough to keep every core busy."""
    surplus: int = 0
    """Output tokens that the provider allows on top of a request's limit."""
    thinking: int = 0
    """Room for reasoning in each output limit."""
    least_thinking: int = 0
    """With less room than this, a request would be paid for and bring no answer."""
    likely_reasoning: int = 0
    """Tokens a request, for estimates."""
    unbounded: bool = False
    """The output limit does not apply to reasoning."""
    needs_pilot: bool = False
    """Send one request before the rest, since its reply will show what they need."""
    may_cut_prompts: bool = False
    """It is the user's own server, so even a small shortfall in the tokens read is suspect."""
    takes_schemas: bool = True
    takes_pictures: bool = True
    """False only if it is known not to."""
    cold: bool = False
    """Ask at temperature 0: the user set none, and the model takes one."""
    overhead: int = 0
    """Input tokens that the server was seen to add beyond what we allow for."""
    density: float = 1.0
    """The server's tokens for each of ours, at the most that was seen."""
    most_density: float = 2.5
    """A bound on that, which is wide until a prompt is known to have been read whole."""
    tier_prices: dict[str, Price | None] = field(default_factory=dict)
    """By the service tier that a reply says it was billed at."""
    billed_price: Price | None = None
    """What to reserve at, once a reply has cost more than `price` allows for."""
    caveats: list[str] = field(default_factory=list)
    """What the user should hear before anything is spent."""

    def __post_init__(self) -> None:
        self.context = int(min(self.stated_context or _ASSUMED_CONTEXT, self.model.tpm or math.inf))

    def ceiling(self, tokens: int) -> int:
        """The largest output limit for an input of this size. Tokenizers differ a little."""
        return min(self.most_output, int(self.context * 0.95) - tokens)

    def usage(self, sent: int, received: int) -> Usage:
        return Usage(1, sent, received, self.price.cost(sent, received) if self.price else 0.0)

    def likely(self, request: Request, answer: int) -> Usage:
        """With an answer of this many tokens, and the reasoning that may come before it."""
        reasoning = max(0, min(self.likely_reasoning, request.limit + self.surplus - answer))
        return self.usage(request.tokens, answer + reasoning) + Usage(reasoning_tokens=reasoning)

    def worst(self, request: Request) -> Usage:
        sent = request.most_tokens + self.overhead
        received = request.limit * max(1, len(request.prompts)) + self.surplus
        price = self.billed_price or self.price
        return Usage(1, sent, received, price.worst(sent, received) if price else 0.0)

    def billed(self, request: Request, reply: Reply) -> Usage:
        """What a reply leaves unreported is taken at its worst."""
        worst = self.worst(request)
        sent = reply.input_tokens or worst.input_tokens
        reported = reply.output_tokens or (reply.output_tokens == 0 and not reply.text)
        received = (reply.output_tokens or 0) if reported else worst.output_tokens
        if not (price := self.tier_prices.get(reply.service_tier or "") or self.price):
            usd = 0.0
        elif reply.input_tokens:
            usd = price.cost(sent, received, reply.cache_read_tokens, reply.cache_write_tokens)
        else:
            usd = price.worst(sent, received)
        return Usage(1, sent, received, max(usd, reply.usd or 0), reply.reasoning_tokens)

    def forecast(self) -> list[str]:
        """What `explain` should say about this model."""
        if not self.likely_reasoning:
            return self.caveats
        guess = (
            f"{self.name} reasons before it answers. The likely cost guesses "
            f"{self.likely_reasoning:,} tokens of that for each request. A run sends one request "
            "first and allows the rest more if it needs more, even past the figure at worst. "
            "Try --sample to measure it, and --effort to change it."
        )
        return [guess, *self.caveats]


def connect(model: Model) -> Endpoint:
    """Look the model up. Nothing is sent, downloaded or loaded."""
    if isinstance(model.name, str) and model.name.startswith("local/") and not model.api_base:
        return _embedded(model)
    # Otherwise DSPy and litellm fetch a price table on import, and litellm reads .env files.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    from rlmc.models.identity import is_lasting
    from rlmc.models.ollama import is_ollama
    from rlmc.models.provider import Provider

    provider = Provider(model)
    facts, settings = provider.facts, provider.settings
    price = Price.from_table(facts, settings.get("service_tier"))
    if model.price:
        price = Price.per_million(*model.price, _CACHE_WRITE if provider.marks_prefix else 1)
    asked = settings.get("max_tokens") or settings.get("max_completion_tokens")
    most_output = facts.get("max_output_tokens") or _ASSUMED_OUTPUT
    endpoint = Endpoint(
        provider.name,
        model,
        provider,
        provider.identity,
        price,
        model.context or facts.get("max_input_tokens"),
        asked or max(most_output - provider.added_thinking, most_output // 8),
    )
    for tier in () if model.price else ("default", "standard", "priority", "flex"):
        endpoint.tier_prices[tier] = Price.from_table(facts, tier)
    _allow_for_reasoning(endpoint, provider)
    endpoint.takes_pictures = not is_text_only(provider.name, facts)
    endpoint.needs_pilot |= is_ollama(provider.route)
    endpoint.may_cut_prompts = bool(provider.route.address) or is_ollama(provider.route)
    if not is_lasting(provider.identity):
        endpoint.caveats.append(
            f"The engine of {provider.name} holds more than plain data, so its cached answers "
            "serve only this engine object. To keep them for later runs, give it a dump_state() "
            "method that returns its settings."
        )
    return endpoint


def _allow_for_reasoning(endpoint: Endpoint, provider: Any) -> None:
    facts, effort, name = provider.facts, provider.effort, provider.name.lower()
    is_asked = effort not in (None, "off")
    can_reason = bool(
        is_asked or facts.get("supports_reasoning") or "thinking" in provider.settings
    )
    endpoint.cold = not can_reason and "temperature" not in provider.settings
    if "grok" in name and (can_reason or "max_input_tokens" not in facts):
        endpoint.unbounded, endpoint.surplus, can_reason = True, _THINKING, True
        endpoint.caveats.append(
            f"No output limit bounds the reasoning of {provider.name}, so a cap in dollars or "
            "tokens cannot be guaranteed. Each request reserves three times the most reasoning "
            "seen so far."
        )
    if not can_reason:
        return
    usual = facts.get("default_reasoning_effort", "medium")
    if provider.is_claude and not facts.keys() & {"thinking_on_by_default", "thinking_always_on"}:
        usual = "off"
    endpoint.likely_reasoning = _LIKELY_REASONING.get(effort or usual, 0)
    endpoint.surplus += provider.added_thinking
    endpoint.least_thinking = provider.thinking_budget
    if provider.thinking_budget or not provider.added_thinking:
        endpoint.thinking = provider.thinking_budget or _THINKING
    endpoint.needs_pilot = effort != "off"


def _embedded(model: Model) -> Endpoint:
    from rlmc.models.embedded import CONTEXT, MOST_OUTPUT, Embedded

    if model.price or model.context:
        raise Refused(f"{model.name} is free and reads {CONTEXT} tokens. Drop price and context.")
    if model.effort:
        raise Refused(f"{model.name} does not reason. Drop effort.")
    engine = Embedded(model.name.removeprefix("local/"))
    free = Price.per_million(0, 0)
    return Endpoint(model.name, model, engine, model.name, free, CONTEXT, MOST_OUTPUT, True)
