"""Check the options of a join."""

from collections.abc import Collection
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.nodes import JOIN_KINDS


def check_kind(how: Any, kinds: Collection[str] = JOIN_KINDS) -> None:
    if not isinstance(how, str) or how not in kinds:
        *others, last = map(repr, kinds)
        advice = " For a right join, swap the two sides and use 'left'." if how == "right" else ""
        raise Refused(f"how is {', '.join(others)} or {last}, not {how!r:.100}.{advice}")
