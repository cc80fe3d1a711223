"""Nodes that keep rows in their places, and go by each one's place in its group."""

from collections.abc import Collection, Iterable, Sequence

from rlmc.errors import Refused
from rlmc.ir.aggregates import FOLDS, call_text
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.nodes.base import Unary, keywords
from rlmc.ir.nodes.tables import Aggregate, Selection
from rlmc.ir.rows import Schema
from rlmc.ir.terms import term


class Window(Unary):
    """Adds columns that depend on the other rows of a group."""

    name, adds_rows, drops_rows = "window", False, False
    by: tuple[str, ...]
    calls: tuple[tuple[str, str, Expr], ...]
    """The column's name, a fold or a window function, and its argument."""

    @property
    def totals(self) -> Aggregate:
        return Aggregate(self.child, self.by, tuple(c for c in self.calls if c[1] in FOLDS))

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.by), *(expr for _, _, expr in self.calls)]

    @property
    def ordered(self) -> Sequence[Expr]:
        return self.totals.ordered

    @property
    def writes(self) -> Collection[str]:
        return [name for name, _, _ in self.calls]

    def schema(self, *inputs: Schema) -> Schema:
        for name in inputs[0].keys() & self.writes:
            raise Refused(f"The rows have a column {name!r}, which this would replace. Rename it.")
        totals = self.totals.schema(*inputs)
        return {**inputs[0]} | {
            name: totals[name] if function in FOLDS else term(expr, inputs[0]).type
            for name, function, expr in self.calls
        }

    def shown(self) -> Iterable[object]:
        for name, function, expr in self.calls:
            call = call_text(function, expr)
            yield name if name == call else f"{name}={call}"
        yield from keywords(by=self.by)

    def streams(self, position: int) -> bool:
        return all(function in ("row_number", "lag") for _, function, _ in self.calls)

    def independent(self, schema: Schema) -> Collection[str]:
        return self.by


class GroupLimit(Selection):
    name = "limit"
    by: tuple[str, ...]
    n: int

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.by)]

    def shown(self) -> Iterable[object]:
        return [self.n, *keywords(by=self.by)]

    def streams(self, position: int) -> bool:
        return True

    def independent(self, schema: Schema) -> Collection[str]:
        return self.by
