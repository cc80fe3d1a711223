"""Plain nodes that read, order, thin out or fold a whole table."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from enum import EnumMeta
from typing import Any, Literal

from rlmc.errors import Refused
from rlmc.ir.aggregates import FOLDS, ORDERED, call_text
from rlmc.ir.columns import column_of, types_of
from rlmc.ir.expressions import Const, Expr, Ref, replace_refs
from rlmc.ir.nodes.base import Grouping, Node, Unary, keywords
from rlmc.ir.rows import Schema
from rlmc.ir.terms import condition, operand, term
from rlmc.ir.types import bare, item_of, kind_of, list_of, members, type_name


class Scan(Node):
    name, expressions = "scan", ()
    input: str
    """The input's name, or "" for the only one."""
    view: str
    """A method of `Source`."""
    arguments: tuple[Any, ...] = ()
    origins: tuple[str, ...] = ()
    """Those of its table's origin columns that the program names."""

    def schema(self, *inputs: Schema) -> Schema:
        """The catalog gives it the schema of its table."""
        return inputs[0]

    def shown(self) -> Iterable[object]:
        return (repr(value) for value in self.arguments if value)

    @property
    def label(self) -> str:
        handle = f"P[{self.input!r}]" if self.input else "P"
        return f"{handle}.{self.view}{super().label.removeprefix(self.name)}"


class Union(Node):
    """The rows of each part in turn. Columns match by name."""

    name, expressions = "union", ()
    parts: tuple[Node, ...]

    def schema(self, *inputs: Schema) -> Schema:
        schema: dict[str, Any] = {}
        for name, kind in (column for part in inputs for column in part.items()):
            schema[name] = _wider(name, schema.get(name, kind), kind)
        return schema

    def streams(self, position: int) -> bool:
        return True

    def claims_absence(self, position: int) -> bool:
        return False

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        return [above & schema.keys() for schema in inputs]

    def passes(self, column: str) -> dict[int, str]:
        return dict.fromkeys(range(len(self.parts)), column)

    def pushed(self, test: Expr, total: bool, *inputs: Schema) -> dict[int, Expr]:
        def within(expr: Expr, schema: Schema) -> Expr:
            return replace_refs(
                expr, lambda ref: ref if column_of(ref.path, schema) else Const(None)
            )

        try:  # a part may have a narrower type, such as fewer labels
            return {at: condition(within(test, s), s, "where").expr for at, s in enumerate(inputs)}
        except Refused:
            return {}


def _wider(column: str, a: Any, b: Any) -> Any:
    """A type that holds the values of both."""
    kinds = {kind_of(a), kind_of(b)}
    if a == b or bare(a) == bare(b):
        return a
    if "any" in kinds or any(isinstance(bare(each), EnumMeta) for each in (a, b)):
        return Any
    if len(kinds) > 1:
        raise Refused(
            f"In this union, {column} is {type_name(a)} in one part and {type_name(b)} in another. "
            f"Cast it in one of them, as in derive({column}='str({column})'), or rename it."
        )
    if members(a) and members(b):
        return Literal[members(a) + members(b)]
    if kinds == {"list"}:
        return list_of(_wider(column, item_of(a), item_of(b)))
    return {"text": str, "number": float, "date": datetime}.get(kinds.pop(), Any)


class Selection(Unary):
    """Some of its input's rows, unchanged, in some order."""

    adds_rows, keeps_rows, writes = False, True, ()

    def schema(self, *inputs: Schema) -> Schema:
        for expr in self.expressions or ():
            term(expr, inputs[0])
        for expr in self.ordered:
            operand(expr, inputs[0]).expect(ORDERED, self.name)
        return inputs[0]


class Distinct(Selection):
    name, drops_rows, is_opaque = "distinct", False, False
    columns: tuple[str, ...]

    @property
    def expressions(self) -> Sequence[Expr] | None:
        return list(map(Ref, self.columns)) or None

    def shown(self) -> Iterable[object]:
        return self.columns

    def streams(self, position: int) -> bool:
        return True

    def independent(self, schema: Schema) -> Collection[str]:
        return self.columns or schema


class Sort(Selection):
    name, drops_rows = "sort", False
    keys: tuple[tuple[Expr, bool], ...]
    """Each with whether it descends."""

    @property
    def expressions(self) -> Sequence[Expr]:
        return [key for key, _ in self.keys]

    ordered = expressions

    def shown(self) -> Iterable[object]:
        return (f"{key} descending" if down else key for key, down in self.keys)

    def independent(self, schema: Schema) -> Collection[str]:
        return schema


class Limit(Selection):
    name, expressions, may_ignore_gaps = "limit", (), True
    n: int

    def shown(self) -> Iterable[object]:
        return [self.n]

    @property
    def most_rows(self) -> float:
        return min(self.n, self.child.most_rows)

    def streams(self, position: int) -> bool:
        return True


class Sample(Selection):
    name, expressions = "sample", ()
    n: int
    seed: int | None = None
    """None means the run's."""

    def shown(self) -> Iterable[object]:
        return [self.n, *keywords(seed=self.seed)]

    @property
    def most_rows(self) -> float:
        return min(self.n, self.child.most_rows)


class Aggregate(Grouping):
    name = "agg"
    folds: tuple[tuple[str, str, Expr], ...]
    """The result's name, the fold's name, and what it folds."""

    @property
    def expressions(self) -> Sequence[Expr]:
        return [*map(Ref, self.by), *(expr for _, _, expr in self.folds)]

    @property
    def ordered(self) -> Sequence[Expr]:
        return [expr for _, fold, expr in self.folds if FOLDS[fold].takes == ORDERED]

    def schema(self, *inputs: Schema) -> Schema:
        return types_of(self.by, inputs[0]) | {
            name: FOLDS[fold].returns(term(expr, inputs[0]).expect(FOLDS[fold].takes, fold).type)
            for name, fold, expr in self.folds
        }

    def shown(self) -> Iterable[object]:
        yield from (f"{name}={call_text(fold, expr)}" for name, fold, expr in self.folds)
        yield from keywords(by=self.by)


class Estimate(Aggregate):
    """Draws rows from `depth` nodes down, and sends only those through the nodes between."""

    name = "estimate"
    depth: int
    within: float | None
    """None means as closely as the budget allows."""
    confidence: float
    affordable: int | None
    """About how many rows the budget pays for, if that is not all."""

    @property
    def steps(self) -> list[Node]:
        found = [self.child]
        while len(found) < self.depth:
            found.append(found[-1].children[0])
        return found[::-1]

    @property
    def population(self) -> Node:
        return self.steps[0].children[0]

    @property
    def feeds(self) -> tuple[Node, ...]:
        return (self.population,)

    def shown(self) -> Iterable[object]:
        return [*super().shown(), *keywords(within=self.within)]
