"""Caps on dollars, requests, tokens and seconds, and the running totals against them."""

import asyncio
import math
import threading
import time
from collections.abc import Sequence
from typing import Self

from rlmc.errors import Refused
from rlmc.models.model import is_amount
from rlmc.models.usage import Usage

UNITS = ("calls", "tokens", "usd")
CAPS = {"usd": "dollars", "calls": "requests", "tokens": "tokens", "seconds": "seconds"}
"""Each cap's name, which is also a value of `Result.stopped`, and its word in a message."""
DEFAULT_USD = 1.0


class Caps:
    """Limits, with an account of what was spent against them. `Budget` is the public kind."""

    def __init__(
        self,
        *,
        usd: float | None = None,
        calls: int | None = None,
        tokens: int | None = None,
        seconds: float | None = None,
    ) -> None:
        self.usd, self.calls, self.tokens, self.seconds = usd, calls, tokens, seconds
        for unit, cap in self._caps.items():
            if not is_amount(cap):
                raise Refused(f"The budget's {unit} must be a number, 0 or more, not {cap!r}.")
        self._account = Account(self)

    @property
    def spent(self) -> Usage:
        return self._account.spent

    def __deepcopy__(self, memo: object) -> Self:
        """Optimizers copy the modules that they tune, and a copy must share the same caps."""
        return self

    @property
    def _caps(self) -> dict[str, float]:
        caps = {unit: getattr(self, unit) for unit in (*UNITS, "seconds")}
        return {unit: cap for unit, cap in caps.items() if cap is not None}


class Allowance(Caps):
    """Caps that rlmc set itself, such as the default one. They hold, but unlike the user's they
    neither lift the default cap nor refuse a model that has no price."""

    @property
    def _caps(self) -> dict[str, float]:
        return {}


def with_default(budgets: Sequence[Caps]) -> list[Caps]:
    """Add the default cap, unless the user has set a cap or a surrounding run has the default."""
    is_capped = any(budget._caps or budget.usd is not None for budget in budgets)
    return [*budgets] if is_capped else [*budgets, Allowance(usd=DEFAULT_USD)]


class Clock:
    """Counts the time during which it is entered at least once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered, self._since, self._before = 0, 0.0, 0.0

    @property
    def elapsed(self) -> float:
        with self._lock:
            return self._before + (time.monotonic() - self._since if self._entered else 0)

    def __enter__(self) -> None:
        with self._lock:
            self._since = self._since if self._entered else time.monotonic()
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            self._before += 0 if self._entered else time.monotonic() - self._since


class Account:
    """A budget's running totals. Only the event loop changes them."""

    def __init__(self, budget: Caps) -> None:
        self.budget, self.clock, self.spent = budget, Clock(), Usage()
        self.reserved = Usage()
        """The worst cases of the requests that are in flight."""
        self.held: dict[object, Usage] = {}
        """What is kept back for last steps."""
        self.turned_down: str | None = None
        """What stopped a plain DSPy call. An optimizer may have swallowed the error."""
        self.outer_cap: str | None = None
        """The cap of a surrounding budget that has refused one of this budget's requests."""
        self.said: set[str] = set()
        """The notices that have been shown in its blocks."""
        self.changed = asyncio.Event()

    @property
    def is_capped(self) -> bool:
        return bool(self.budget._caps)

    def left(self, unit: str) -> float:
        cap = getattr(self.budget, unit)
        used = self.clock.elapsed if unit == "seconds" else getattr(self.spent, unit)
        return math.inf if cap is None else max(0.0, float(cap - used))

    def passed_by(self, *costs: Usage) -> str | None:
        """The first cap that spending all of these would pass."""
        for unit in UNITS:
            if (left := self.left(unit)) < math.inf and sum(getattr(c, unit) for c in costs) > left:
                return unit
        return None

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()
