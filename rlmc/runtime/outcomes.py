"""How a question ends, and what a stream carries in place of a row that is missing."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rlmc.ir.rows import Row
from rlmc.models.forms.base import Item, Parts


@dataclass(frozen=True)
class Failure:
    """A row that got no answer, and why.

    >>> [failure] = rlmc.run(lambda P: P.rows().derive(half="1 / n"), [{"n": 0}]).failures
    >>> failure.row, failure.operator
    ({'n': 0}, 'derive')
    """

    row: Row
    operator: str
    error: str
    tolerated: bool = field(default=False, repr=False, compare=False)
    """The operator has `on_error="null"`, so the result can still be complete."""


@dataclass(frozen=True)
class Stopped:
    """Stands for rows that were never asked about."""

    reason: str
    tolerated: ClassVar[bool] = False
    """As for a Failure. No option lets a result be complete without these rows."""


@dataclass(frozen=True)
class Unanswered:
    error: str
    cause: str
    """The kind of fault, or "unreadable"."""


Missing = Failure | Stopped
Outcome = Row | Unanswered | Stopped

Batch = list[Any]
"""Rows, with each Missing in its place among them, so that a limit ignores those past its end."""

Stream = AsyncGenerator[Batch, None]

Entries = list[tuple[Any, Any]]
"""A batch, each item with its outcome, the question that will give one, or None if not asked."""


class Question(Item):
    """An item that the model has to answer. All the rows that are equal to it wait on it."""

    __slots__ = ("_done", "holder", "key", "outcome")

    def __init__(self, parts: Parts, key: bytes, holder: Any) -> None:
        self.parts, self.key = parts, key
        self.holder = holder
        """The lane in whose unfilled pack it sits, until it is sent on its way."""
        self.outcome: Outcome | None = None
        self._done: asyncio.Event | None = None

    def settle(self, outcome: Outcome) -> None:
        self.outcome = outcome
        if self._done:
            self._done.set()

    async def wait(self) -> Outcome:
        while self.outcome is None:
            self._done = self._done or asyncio.Event()
            await self._done.wait()
        return self.outcome
