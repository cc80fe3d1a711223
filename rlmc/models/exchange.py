"""One attempt at a model: the request, and the reply or the fault that comes back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from rlmc.ir.values import encode

Message = tuple[Literal["system", "user", "assistant"], str]

MARK_SIGN = "\ufffc"  # Unicode's stand-in for an object
MARK = re.compile(f"{MARK_SIGN}[0-9a-f]{{32}}")
"""What stands for a picture in a message's text."""

# What a server may add around the text that we send: its chat template, and notes on a schema.
_AROUND_REQUEST, _AROUND_MESSAGE, _AROUND_SCHEMA = 96, 16, 512
_AROUND_PICTURE = 96  # its label, and what the instruction says of pictures


@dataclass(frozen=True)
class Prompt:
    """A plain prompt for the embedded model, which picks one of `options` if there are any."""

    text: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Picture:
    mark: str
    tokens: int
    most_tokens: int
    jpeg: bytes = field(default=b"", repr=False)
    """Empty until the request is about to be sent."""


@dataclass(frozen=True)
class Request:
    tokens: int
    """The expected size of the input."""
    limit: int
    """The most output tokens, reasoning included."""
    messages: tuple[Message, ...] = ()
    prompts: tuple[Prompt, ...] = ()
    schema: dict[str, Any] | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    cold: bool = False
    """Asks for temperature 0 on rlmc's own account, not the user's."""
    logprobs: bool = False
    pictures: tuple[Picture, ...] = field(default=(), kw_only=True)
    """One for each mark in the messages. `tokens` includes them."""

    @cached_property
    def most_tokens(self) -> int:
        """A bound on the input's size that holds for any tokenizer: no token is under a byte."""
        size = sum(_bytes(prompt.text) + 2 for prompt in self.prompts)
        if self.messages:
            size += _AROUND_REQUEST + sum(_AROUND_MESSAGE + _bytes(t) for _, t in self.messages)
        size += sum(_AROUND_PICTURE + picture.most_tokens for picture in self.pictures)
        return size + (_AROUND_SCHEMA + _bytes(encode(self.schema)) if self.schema else 0)


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    others: tuple[tuple[str, float], ...] = ()
    """The likeliest tokens at this place, each with its log-probability."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    answers: tuple[str | None, ...] = ()
    """One for each plain prompt. None where the output limit cut it off."""
    cut_off: bool = False
    """It did not end normally, at the output limit or otherwise, so its tail cannot be trusted."""
    filtered: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    """Those of the output tokens that went on reasoning."""
    service_tier: str | None = None
    usd: float | None = None
    """The charge, if the provider states it."""
    context: int | None = None
    """The size to which the server cuts prompts, if it is known to."""
    tokens: tuple[Token, ...] = ()
    """The text again, if log-probabilities were asked for and given."""
    weights: tuple[tuple[float, ...], ...] = ()
    """For each plain prompt, its options' log-likelihoods, up to a constant."""


FaultKind = Literal[
    "throttled",  # too many requests, or an overloaded server: wait
    "lost",  # a server error, a dropped connection or a stall: it may have been billed
    "unreachable",  # no connection, so nothing was sent
    "overflow",  # too long for the context
    "refused",  # a content policy said no
    "rejected",  # any other objection to this request
    "amended",  # the server objected to something that the engine added, and will now leave out
    "fatal",  # no request can succeed: a bad key, an empty balance, an unknown model
]


class Fault(Exception):
    def __init__(self, kind: FaultKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(kind, message, retry_after)
        self.kind, self.message, self.retry_after = kind, message, retry_after

    def __str__(self) -> str:
        return self.message

    @property
    def is_passing(self) -> bool:
        """Whether the same request may succeed later."""
        return self.kind in ("throttled", "lost", "unreachable")


class Engine(Protocol):
    """Makes exactly one attempt for each call, with no cache and no retry of its own."""

    async def prepare(self) -> None:
        """Raise Refused if no request could succeed."""

    async def send(self, request: Request) -> Reply:
        """Raises Fault."""

    async def close(self) -> None: ...
