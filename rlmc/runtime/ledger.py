"""Every attempt reserves its worst case here before it is sent, and settles afterwards."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rlmc.errors import Error
from rlmc.models.usage import Usage
from rlmc.runtime.accounts import DEFAULT_USD, UNITS, Caps


class Stop(Exception):
    """Nothing more can be sent. `reason` is a value of `Result.stopped`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class OverBudget(Error):
    """A request that the user's own function made did not fit under this cap."""

    cap: str


class BudgetHold:
    """Budget set aside for a last step. Only a request that passes this hold may spend it."""


class Ledger:
    """One session's access to its budgets. A request must fit all of them."""

    def __init__(self, budgets: Sequence[Caps]) -> None:
        self.accounts = [budget._account for budget in dict.fromkeys(budgets)]
        self.is_default = not any(account.is_capped for account in self.accounts)
        self.spent = Usage()
        self.blocks_loop = False
        """Whether the event loop stands still for this session, so no other request can settle."""
        self._line = asyncio.Lock()  # first come, first served, so the earliest rows are answered

    def left(self, unit: str) -> float:
        """Of `usd`, `calls`, `tokens` or `seconds`. Infinite if there is no such cap."""
        return min(account.left(unit) for account in self.accounts)

    def passed_by(self, cost: Usage) -> str | None:
        return next(filter(None, (account.passed_by(cost) for account in self.accounts)), None)

    def how_to_raise(self, cap: str) -> str:
        default = f" With no limit given, it is ${DEFAULT_USD:g}." if self.is_default else ""
        return f"raise the cap with --max-{cap} or Budget({cap}=...).{default}"

    async def reserve(self, worst: Usage, hold: BudgetHold | None = None) -> Usage:
        """Wait while only open reservations are in the way. Raises Stop if it can never fit."""
        async with self._line:
            while blocked := self._blocked(worst, hold):
                await blocked.wait()
            return self.commit(worst)

    def commit(self, worst: Usage) -> Usage:
        """Reserve without asking, as for a request that has been sent already."""
        for account in self.accounts:
            account.reserved += worst
        return worst

    def settle(self, reservation: Usage, usage: Usage) -> None:
        self.spent += usage
        for account in self.accounts:
            rest = account.reserved - reservation
            account.reserved = rest if rest.calls else Usage()  # with no rounding error left over
            account.spent += usage
            # A loop that stood still never saw this reservation, so nothing waits for it.
            if not self.blocks_loop:
                account.wake()

    @contextmanager
    def hold(self, worst: Usage) -> Iterator[BudgetHold]:
        """Keep back enough for a last step, but never over half of what is free."""
        hold = BudgetHold()
        for account in self.accounts:
            taken = sum(account.held.values(), Usage())
            free = {unit: max(0, account.left(unit) / 2 - getattr(taken, unit)) for unit in UNITS}
            account.held[hold] = Usage(
                calls=math.floor(min(worst.calls, free["calls"])),
                input_tokens=math.floor(min(worst.tokens, free["tokens"])),
                usd=min(worst.usd, free["usd"]),
            )
        try:
            yield hold
        finally:
            for account in self.accounts:
                del account.held[hold]
                account.wake()

    def _blocked(self, worst: Usage, hold: BudgetHold | None) -> asyncio.Event | None:
        for at, account in enumerate(self.accounts):
            held = [amount for owner, amount in account.held.items() if owner is not hold]
            unavailable = [*held, account.reserved] if self.blocks_loop else held
            if unit := account.passed_by(worst, *unavailable):
                for inner in self.accounts[at + 1 :]:
                    inner.outer_cap = unit
                raise Stop(unit)
            if account.passed_by(worst, *held, account.reserved):
                return account.changed
        return None
