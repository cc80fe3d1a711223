"""A model as the user describes it."""

import os
import sys
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from rlmc.errors import Refused

EMBEDDED = "local/google/flan-t5-base"

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


@dataclass(frozen=True)
class Model:
    """A model, with what rlmc cannot look up about it.

    Args:
        name: Such as "openai/MODEL" or "local/google/flan-t5-base", or a `dspy.LM`.
        api_base: The address of an OpenAI-compatible server, up to `/chat/completions`.
        api_key: This model's own key. It is never shown, recorded or sent to a cluster.
        api_key_env: The environment variable that holds that key, in place of `api_key`.
        effort: How much a reasoning model thinks. The default is the provider's.
        price: Dollars for a million input tokens, and for a million output tokens.
        context: The most tokens in a request and its reply together.
        rpm: The most requests a minute, across the runs of this process.
        tpm: The most tokens a minute, likewise.
        timeout: Seconds before a request counts as stalled.

    >>> mine = Model("my-model", api_base="http://localhost:8080/v1", api_key="s3cret")
    >>> mine.name, "s3cret" in repr(mine)
    ('my-model', False)
    """

    name: Any
    _: KW_ONLY
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    api_key_env: str | None = None
    effort: Effort | None = None
    price: tuple[float, float] | None = None
    context: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    timeout: float | None = None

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
        if self.effort not in (None, *get_args(Effort)):
            raise Refused(f"effort is one of {', '.join(get_args(Effort))}, not {self.effort!r}.")
        # These messages never quote the value, which may be a key that was put in the wrong place.
        if self.api_key is not None and not (
            isinstance(self.api_key, str) and self.api_key.strip()
        ):
            raise Refused("api_key is the key itself, as text that is not empty.")
        if self.api_key_env is not None and (self.api_key or not isinstance(self.api_key_env, str)):
            raise Refused("Give either api_key, or in api_key_env the name of a variable.")


def own_key(model: Model) -> str | None:
    """The key that was given for this model alone, if there is one."""
    return (model.api_key or os.environ.get(model.api_key_env or "", "")).strip() or None


def is_amount(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= sys.float_info.max


def _is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
