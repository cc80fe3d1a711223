"""What requests use up."""

from dataclasses import dataclass

from rlmc.phrases import counted, dollars

OUTPUT_WEIGHT = 6  # roughly what an output token costs, in input tokens


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.usd + other.usd,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other * -1

    def __mul__(self, factor: float) -> "Usage":
        counts = (self.calls, self.input_tokens, self.output_tokens)
        calls, sent, received = (round(count * factor) for count in counts)
        return Usage(calls, sent, received, self.usd * factor)

    def __str__(self) -> str:
        return f"{counted(self.calls, 'request')}, {self.tokens:,} tokens, {dollars(self.usd)}"
