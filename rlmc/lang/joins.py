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


def check_matching(how: Any, best: Any, symmetric: Any) -> None:
    if how == "outer":
        raise Refused(
            "join_llm has no outer join. Use how='left', and for the right rows that match "
            "nothing, an anti join with the sides swapped."
        )
    check_kind(how, [name for name, kind in JOIN_KINDS.items() if "right" not in kind.unmatched])
    if not isinstance(best, bool):
        raise Refused(f"best is True or False, not {best!r:.100}. It gives one partner at most.")
    if best and not JOIN_KINDS[how].pairs:
        raise Refused(
            f"best=True chooses a partner, and how={how!r} gives none. Leave out best, or use "
            "how='left' to see each row with its best partner or None."
        )
    if best and symmetric:
        raise Refused(
            "A row's best partner may have a better one of its own, so best=True cannot be "
            "symmetric. Leave out symmetric."
        )


def check_similarity(similar: Any, candidates: int | None) -> None:
    if similar not in ("spelling", "meaning"):
        raise Refused(f"similar is 'spelling' or 'meaning', not {similar!r:.100}.")
    if similar == "meaning" and not candidates:
        raise Refused(
            "similar says how candidates are found, and without candidates every pair is judged. "
            "Add candidates=10, or leave out similar."
        )
