"""A model as the user describes it."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any
from urllib.parse import urlsplit

from rlmc.errors import Refused

EMBEDDED = "local/google/flan-t5-base"


@dataclass(frozen=True)
class Model:
    """A model, with what rlmc cannot look up about it."""

    name: Any
    """A name such as "openai/MODEL" or "local/google/flan-t5-base", or a `dspy.LM`."""
    _: KW_ONLY
    api_base: str | None = None
    """The address of an OpenAI-compatible server, up to `/chat/completions`."""
    price: tuple[float, float] | None = None
    """Dollars for a million input tokens, and for a million output tokens."""
    context: int | None = None
    """The most tokens in a request and its reply together."""
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None
    """Seconds before a request counts as stalled."""

    def __post_init__(self) -> None:
        if not (self.name and (isinstance(self.name, str) or hasattr(self.name, "engine"))):
            raise Refused(f"A model is a name or a dspy.LM, not {self.name!r:.100}.")
        for option in ("context", "rpm", "tpm", "timeout"):
            value = getattr(self, option)
            if value is not None and not (is_amount(value) and value > 0):
                raise Refused(f"{option} must be a positive number, not {value!r}.")
        if self.price is not None and not (
            isinstance(self.price, tuple | list)
            and len(self.price) == 2
            and all(map(is_amount, self.price))
        ):
            raise Refused(f"price is (input, output) in dollars a million tokens: {self.price!r}")
        if self.api_base is not None and not _is_address(self.api_base):
            raise Refused("api_base is an address such as http://localhost:8080/v1.")


def is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value) and value >= 0


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
