"""Nodes that take a value out of one query, and give it to the rows of another."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, Self

from rlmc.errors import Refused
from rlmc.ir.columns import visible
from rlmc.ir.nodes.base import Computed, Unary
from rlmc.ir.rows import Kernel, Schema
from rlmc.ir.subqueries import Subquery, Substitute
from rlmc.ir.types import kind_of, type_name


class Scalar(Computed):
    """The only column of a query that has at most one row."""

    name, adds_rows, drops_rows, is_opaque = "single_value", False, False, False

    def schema(self, *inputs: Schema) -> Schema:
        first, *others = names = visible(inputs[0]) or list(inputs[0])
        if others:
            raise Refused(
                f"A query that is used as a value has one column, and this has "
                f"{', '.join(names)}. Pick one, as in .select({first!r})."
            )
        return {"value": inputs[0][first]}

    def kernel(self, schema: Schema) -> Kernel:
        column = next(iter(visible(schema) or schema))
        return lambda row: ({"value": row[column]},)


class LabelSet(Unary):
    """One row, whose value has each label of its input with its meaning."""

    name, adds_rows, is_opaque = "labels", False, False

    def schema(self, *inputs: Schema) -> Schema:
        for name in self.reads(inputs[0]):
            if (kind := kind_of(annotation := inputs[0][name])) not in ("text", "any"):
                fix = f".explode({name!r})" if kind == "list" else ".select(...), and str() in it"
                raise Refused(
                    "Labels takes labels from a query's first column and meanings from its second, "
                    f"as text, but {name} is {type_name(annotation)}. Use {fix}."
                )
        return {"value": dict[str, str | None]}

    @staticmethod
    def columns(schema: Schema) -> list[str]:
        """The labels' and perhaps the meanings'. The file that a line came from is no meaning."""
        names = visible(schema)
        return names[: 1 if names[1:2] == ["file"] else 2]

    def reads(self, schema: Schema) -> set[str]:
        return set(self.columns(schema))

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        return [self.reads(inputs[0])]


class Constant(Computed):
    """Adds a column that has one value on every row."""

    name, adds_rows, drops_rows, expressions = "derive", False, False, ()
    column: str
    value: Any
    """A subquery, until the run has its value."""
    type: Any = Any
    """The catalog fills it in."""

    @property
    def writes(self) -> Collection[str]:
        return {self.column}

    def schema(self, *inputs: Schema) -> Schema:
        return {**inputs[0], self.column: self.type}

    def shown(self) -> Iterable[object]:
        return [f"{self.column}=a query's value"]

    def substituted(self, substitute: Substitute) -> Self:
        is_pending = isinstance(self.value, Subquery)
        return replace(self, value=substitute(self.value)) if is_pending else self

    def kernel(self, schema: Schema) -> Kernel:
        added = {self.column: self.value}
        return lambda row: (row | added,)
