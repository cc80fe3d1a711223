"""An optimizer starts thousands of short runs, which together should say each thing once."""

import sys
from typing import Self

from rlmc.runtime.scopes import surrounding_budgets


class ShownNotices(set[str]):
    """The notices that have been shown. Copies of a module share them."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def already_said() -> set[str]:
    """Those of the outermost `with budget:` block, or else of the module being called."""
    if budgets := surrounding_budgets():
        return budgets[0]._account.said
    modules = sys.modules["dspy"].settings.caller_modules if "dspy" in sys.modules else None
    found = (getattr(module, "_said", None) for module in modules or ())
    return next((said for said in found if isinstance(said, ShownNotices)), ShownNotices())
