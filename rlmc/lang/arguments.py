"""Check the plain arguments of operators."""

import re
from collections.abc import Sequence
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.tasks import OnError

Names = str | Sequence[str]


def count_of(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise Refused(f"{name} is a whole number, {least} or more, not {value!r}.")
    return value


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count_of(name, value)


def packing(pack: Any) -> dict[str, Any]:
    """The fields of a task that `using(pack=...)` sets."""
    if pack == "auto":
        return {"pack": None, "auto_pack": True}
    if isinstance(pack, str):
        raise Refused(f"pack is a whole number, 1 or more, or 'auto', not {pack!r:.100}.")
    return {} if pack is None else {"pack": count_of("pack", pack), "auto_pack": None}


def names_of(names: Names | None) -> tuple[str, ...]:
    found = (names,) if isinstance(names, str) else tuple(names or ())
    if not all(isinstance(name, str) for name in found):
        raise Refused(f"Columns are named by strings, one an argument, not {names!r:.100}.")
    return found


def keys_of(on: Any) -> tuple[str, ...]:
    """The shared key columns that `on` names. An expression names none."""
    is_expression = isinstance(on, str) and re.search(r"\b(left|right)\.|[=<>]|^True$", on)
    return () if is_expression or callable(on) else names_of(on)


def error_mode(on_error: OnError | None) -> OnError | None:
    if on_error not in (None, "fail", "null"):
        raise Refused(f"on_error is 'fail' or 'null', not {on_error!r}.")
    return on_error
