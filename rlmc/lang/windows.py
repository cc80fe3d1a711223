"""Split the expressions of `derive` into windows over a group and arithmetic on each row."""

from itertools import groupby

from rlmc.errors import Refused
from rlmc.ir.aggregates import FOLDS, WINDOW_FUNCTIONS
from rlmc.ir.columns import columns_read
from rlmc.ir.expressions import Call, Expr, Ref, is_opaque, walk
from rlmc.ir.nodes import Columns, Derive, Drop, Node, Window
from rlmc.lang.aggregates import argument_of


def windowed(child: Node, by: tuple[str, ...] | None, columns: Columns) -> Node:
    """`share="n / sum(n)"` becomes a window, a derive and a drop. With no `by`, nothing folds."""
    if clash := set(by or ()) & dict(columns).keys():
        raise Refused(f"{clash.pop()!r} is a group's key. Give the column another name.")
    steps = _Steps(child, by)
    if not any(steps.is_window(part) for _, expr in columns for part in walk(expr)):
        return Derive(child, columns)
    if any(is_opaque(expr) for _, expr in columns):
        # A Python function is given the whole row, which must not hold a temporary column.
        for _, some in groupby(columns, lambda column: is_opaque(column[1])):
            child = windowed(child, by, tuple(some))
        return child
    for name, expr in columns:
        lifted = steps.lift(expr)
        steps.columns.append((name, lifted))
    steps.flush()
    if clash := steps.temporary.keys() & dict(columns).keys():
        raise Refused(f"{clash.pop()!r} is a call in this derive. Give the column another name.")
    return Drop(steps.node, tuple(steps.temporary))


class _Steps:
    """Calls share one window, until one reads what another call or a new column gives."""

    def __init__(self, node: Node, by: tuple[str, ...] | None) -> None:
        self.node, self._by = node, by
        self.columns: list[tuple[str, Expr]] = []
        self.temporary: dict[str, None] = {}
        self._calls: dict[str, tuple[str, str, Expr]] = {}

    def is_window(self, expr: Expr) -> bool:
        if not isinstance(expr, Call):
            return False
        is_fold = self._by is not None and expr.function in FOLDS and len(expr.arguments) <= 1
        return is_fold or expr.function in WINDOW_FUNCTIONS

    def lift(self, expr: Expr) -> Expr:
        if not isinstance(expr, Call):
            return expr
        call = expr.mapped(self.lift)
        if not self.is_window(call):
            return call
        pending = {**self._calls, **dict(self.columns)}
        if columns_read(call.arguments, pending) & pending.keys():
            self.flush()
        if (name := str(expr)) in self.temporary and name not in self._calls:
            self.flush()
            self.node = Drop(self.node, (name,))  # its arguments may have changed since
        self._calls[name], self.temporary[name] = (name, call.function, argument_of(call)), None
        return Ref(name)

    def flush(self) -> None:
        if self._calls:
            self.node = Window(self.node, self._by or (), tuple(self._calls.values()))
        if self.columns:
            self.node = Derive(self.node, tuple(self.columns))
        self._calls, self.columns = {}, []
