"""The functions of `agg`, each a fold over a group's values."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlmc.ir.expressions import Const, Expr
from rlmc.ir.functions import ANY, NUMBER, Kinds, decimal_safe, extreme
from rlmc.ir.types import bare, list_of
from rlmc.ir.values import identity

ORDERED: Kinds = ("number", "bool", "text", "date", "duration")
WINDOW_FUNCTIONS = ("row_number", "lag", "lead")
EVERY_ROW = Const(1)
"""Stands as the argument of a call that has none."""


def call_text(function: str, argument: Expr) -> str:
    return f"{function}({'' if argument == EVERY_ROW else argument})"


@dataclass(frozen=True)
class Fold:
    takes: Kinds
    returns: Callable[[Any], Any]
    """The result's type, from the argument's."""
    step: Callable[[Any, Any], Any]
    start: Callable[[], Any] = lambda: None
    finish: Callable[[Any], Any] = lambda state: state
    skips_none: bool = True
    needs_all: bool | None = None
    """A result that one more row could overturn, so it is None while rows are missing."""
    item: Callable[[Any], Any] | None = None
    """For a step that changes its state in place, which cannot be undone: this makes the step's
    argument from a value. It may fail, so that the step never does."""


def _append(state: list[Any], value: Any) -> list[Any]:
    state.append(value)
    return state


def _collect(state: dict[str, Any], keyed: tuple[str, Any]) -> dict[str, Any]:
    state.setdefault(*keyed)
    return state


def _median(values: list[Any]) -> Any:
    values.sort()
    middle, is_odd = divmod(len(values), 2)
    if is_odd or not values:
        return values[middle] if values else None
    return decimal_safe(operator.add)(values[middle - 1], values[middle]) / 2


def _same(annotation: Any) -> Any:
    return annotation


def _best(pick: Callable[..., Any]) -> Fold:
    return Fold(ORDERED, _same, lambda best, value: value if best is None else pick(best, value))


FOLDS: dict[str, Fold] = {
    "count": Fold(ANY, lambda _: int, lambda n, _: n + 1, int),
    "sum": Fold(
        NUMBER,
        lambda annotation: int if bare(annotation) in (int, bool) else float,
        lambda total, value: (total or 0) + value,
    ),
    "mean": Fold(
        NUMBER,
        lambda _: float,
        lambda state, value: (state[0] + value, state[1] + 1),
        lambda: (0, 0),
        lambda state: state[0] / state[1] if state[1] else None,
    ),
    "median": Fold(
        NUMBER,
        lambda _: float,
        _append,
        list,
        _median,
        item=lambda value: None if value is None or value != value else value + 0,
    ),
    "min": _best(extreme(min)),
    "max": _best(extreme(max)),
    "any": Fold(
        ("bool",), lambda _: bool, lambda seen, value: bool(seen or value), needs_all=False
    ),
    "all": Fold(
        ("bool",),
        lambda _: bool,
        lambda seen, value: seen is not False and bool(value),
        needs_all=True,
    ),
    "first": Fold(
        ANY,
        _same,
        lambda state, value: state or [value],
        finish=lambda state: state and state[0],
        skips_none=False,
    ),
    "list": Fold(ANY, list_of, _append, list, skips_none=False, item=lambda value: value),
    "unique": Fold(
        ANY,
        list_of,
        _collect,
        dict,
        lambda state: list(state.values()),
        item=lambda value: None if value is None else (identity([value]), value),
    ),
}
