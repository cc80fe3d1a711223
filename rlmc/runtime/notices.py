"""An optimizer starts thousands of short runs, which together should say each thing once."""

import sys
from typing import Self


class Said(set[str]):
    """The notices that have been shown. Copies of a module share them."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def already_said() -> Said:
    """Those of the outermost `with budget:` block, or else of the module being called."""
    if not (dspy := sys.modules.get("dspy")):
        return Said()
    owners = [*dspy.settings.get("rlmc_budgets", ()), *(dspy.settings.caller_modules or ())]
    found = (getattr(owner, "_said", None) for owner in owners)
    return next((said for said in found if isinstance(said, Said)), Said())
