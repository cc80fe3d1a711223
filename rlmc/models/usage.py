"""What requests use up."""

from dataclasses import dataclass, field
from typing import Any

from rlmc.phrases import counted, dollars

OUTPUT_WEIGHT = 6  # roughly what an output token costs, in input tokens


@dataclass(frozen=True, slots=True)
class Usage:
    """What requests used, or are expected to. Usages add and subtract.

    Args:
        calls: Requests, retries included.
        input_tokens: Tokens sent, cached ones included.
        output_tokens: Tokens received, reasoning included.
        usd: Dollars. Zero for a model with no known price.
        reasoning_tokens: The part of `output_tokens` that went on reasoning. Equality ignores it.

    >>> total = Usage(1, 900, 100, 0.25) + Usage(1, 900, 600, 0.5, reasoning_tokens=500)
    >>> total.tokens
    2500
    >>> print(total)
    2 requests, 2,500 tokens (500 of reasoning), $0.75
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    reasoning_tokens: int = field(default=0, compare=False)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.usd + other.usd,
            self.reasoning_tokens + other.reasoning_tokens,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other * -1

    def __mul__(self, factor: float) -> "Usage":
        counts = (self.calls, self.input_tokens, self.output_tokens, self.reasoning_tokens)
        calls, sent, received, reasoning = (round(count * factor) for count in counts)
        return Usage(calls, sent, received, self.usd * factor, reasoning)

    def __str__(self) -> str:
        reasoning = f" ({self.reasoning_tokens:,} of reasoning)" if self.reasoning_tokens else ""
        tokens = f"{self.tokens:,} tokens{reasoning}"
        return f"{counted(self.calls, 'request')}, {tokens}, {dollars(self.usd)}"

    def __setstate__(self, values: list[Any]) -> None:
        """A pickle may be older than some fields, which then take their defaults."""
        Usage.__init__(self, *values)
