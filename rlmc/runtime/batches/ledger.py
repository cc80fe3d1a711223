"""A ledger for runs that outlive their process, and in which waiting for budget takes a round."""

import asyncio
from collections.abc import Sequence

from rlmc.models.usage import Usage
from rlmc.runtime.accounts import Caps
from rlmc.runtime.ledger import BudgetHold, Ledger, Stop

_LAST_SHARE = 1 / 8


class BatchLedger(Ledger):
    def __init__(self, budgets: Sequence[Caps]) -> None:
        super().__init__(budgets)
        self._used_up: str | None = None
        self._nearly_used: str | None = None
        """A cap that is nearly reached, and that a request is waiting on."""

    def carry(self, usage: Usage) -> None:
        """Count against the caps what an earlier process spent on this run."""
        for account in self.accounts:
            account.spent += usage
            account.wake()

    def end_round(self) -> None:
        """A round spends only a part of what it reserves, so rounds under a cap would shrink for
        ever. One that starts with little of the cap left, and cannot hold all, is the last."""
        self._used_up = self._used_up or self._nearly_used

    def _blocked(self, worst: Usage, hold: BudgetHold | None) -> asyncio.Event | None:
        if self._used_up and not hold:
            raise Stop(self._used_up)
        self._nearly_used = None
        if blocked := super()._blocked(worst, hold):
            for account in self.accounts:
                unit = account.passed_by(worst, account.reserved, *account.held.values())
                if unit and account.left(unit) < _LAST_SHARE * getattr(account.budget, unit):
                    self._nearly_used = unit
        return blocked
