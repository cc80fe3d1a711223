"""Plain nodes that work on one row at a time."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from rlmc.ir.columns import PLACE, reader, types_of
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.nodes.base import Columns, Computed, RowWise, keywords
from rlmc.ir.patterns import LinePattern
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.tasks import OnError
from rlmc.ir.terms import condition, operand, term
from rlmc.ir.types import item_of
from rlmc.ir.values import in_order
from rlmc.phrases import headline


class Where(Computed):
    name, adds_rows, writes = "where", False, ()
    condition: Expr

    @property
    def expressions(self) -> Sequence[Expr]:
        return [self.condition]

    def schema(self, *inputs: Schema) -> Schema:
        condition(self.condition, inputs[0], "where")
        return inputs[0]

    def shown(self) -> Iterable[object]:
        return self.expressions

    def kernel(self, schema: Schema) -> Kernel:
        holds = operand(self.condition, schema).evaluate
        return lambda row: (row,) if holds(row) else ()


class Projection(Computed):
    adds_rows, drops_rows = False, False
    columns: Columns

    @property
    def expressions(self) -> Sequence[Expr]:
        return [expr for _, expr in self.columns]

    def shown(self) -> Iterable[object]:
        return (name if expr == Ref(name) else f"{name}={expr}" for name, expr in self.columns)


class Derive(Projection):
    name = "derive"

    @property
    def writes(self) -> Collection[str]:
        return dict(self.columns).keys()

    def schema(self, *inputs: Schema) -> Schema:
        schema = dict(inputs[0])
        for name, expr in self.columns:
            schema[name] = term(expr, schema).type
        return schema

    def kernel(self, schema: Schema) -> Kernel:
        columns = []
        for name, expr in self.columns:
            found = term(expr, schema)
            schema = {**schema, name: found.type}
            columns.append((name, found.evaluate))

        def derive(row: Row) -> Sequence[Row]:
            row = dict(row)
            for name, evaluate in columns:
                row[name] = evaluate(row)
            return (row,)

        return derive


class Select(Projection):
    name = "select"

    def schema(self, *inputs: Schema) -> Schema:
        return {name: term(expr, inputs[0]).type for name, expr in self.columns}

    def carried(self, schema: Schema) -> Mapping[str, str]:
        return {name: e.path for name, e in dict(self.columns).items() if isinstance(e, Ref)}

    def independent(self, schema: Schema) -> Collection[str]:
        return self.carried(schema).values()

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        return [self.reads(inputs[0])]

    def kernel(self, schema: Schema) -> Kernel:
        columns = [(name, term(expr, schema).evaluate) for name, expr in self.columns]
        return lambda row: ({name: evaluate(row) for name, evaluate in columns},)


class Parse(Computed):
    name, adds_rows, expressions = "parse", False, (Ref("text"),)
    pattern: str
    types: tuple[tuple[str, Any], ...]
    on_error: OnError = "fail"

    @cached_property
    def line(self) -> LinePattern:
        return LinePattern(self.pattern, dict(self.types))

    @property
    def writes(self) -> Collection[str]:
        return self.line.schema

    def schema(self, *inputs: Schema) -> Schema:
        term(Ref("text"), inputs[0]).expect(("text",), "parse")
        return {**inputs[0], **self.line.schema}

    def shown(self) -> Iterable[object]:
        return [f'"{headline(self.pattern, 36)}"']

    def kernel(self, schema: Schema) -> Kernel:
        return lambda row: (row | self.line.read(row["text"]),)


class Explode(Computed):
    name = "explode"
    column: str
    others: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, *self.others

    @property
    def expressions(self) -> Sequence[Expr]:
        return [Ref(column) for column in self.columns]

    @property
    def writes(self) -> Collection[str]:
        return self.columns

    def shown(self) -> Iterable[object]:
        return self.columns

    def schema(self, *inputs: Schema) -> Schema:
        lists = {c: term(Ref(c), inputs[0]).expect(("list",), "explode") for c in self.columns}
        return {**inputs[0], **{column: item_of(items.type) for column, items in lists.items()}}

    def kernel(self, schema: Schema) -> Kernel:
        readers = [reader(column, schema) for column in self.columns]

        def items_of(value: object) -> Sequence[object]:
            if not isinstance(value, list | tuple | set | frozenset | None):
                raise TypeError(f"explode needs a list, not {value!r:.60}")
            return list(in_order(value or ()))

        def explode(row: Row) -> Sequence[Row]:
            lists = [items_of(read(row)) for read in readers]
            if len(set(map(len, lists))) > 1:
                lengths = " and ".join(str(len(items)) for items in lists)
                raise ValueError(f"explode needs lists of the same length, not {lengths}")
            return [
                row | dict(zip(self.columns, items, strict=True))
                for items in zip(*lists, strict=True)
            ]

        return explode


class Value(Computed):
    """The one value in a one-row table."""

    name, adds_rows, writes = "value", False, ()
    column: str

    @property
    def expressions(self) -> Sequence[Expr]:
        return [Ref(self.column)]

    def shown(self) -> Iterable[object]:
        return [self.column]

    def schema(self, *inputs: Schema) -> Schema:
        return types_of([self.column], inputs[0])

    def kernel(self, schema: Schema) -> Kernel:
        return lambda row: (row,)

    def result_of(self, rows: list[Row]) -> Any:
        return rows[0][self.column] if rows else None


class Chunks(RowWise):
    """One row for each chunk of a column. Chunks of an input's own text get places of their own."""

    name = "chunks"
    column: str
    tokens: int
    overlap: int

    @property
    def expressions(self) -> Sequence[Expr]:
        return [Ref(self.column)]

    @property
    def writes(self) -> Sequence[str]:
        return [self.column, "line", "offset", "page", PLACE]

    def schema(self, *inputs: Schema) -> Schema:
        term(Ref(self.column), inputs[0]).expect(("text",), "chunks")
        return {**inputs[0], self.column: str}

    def shown(self) -> Iterable[object]:
        return [self.column, *keywords(tokens=self.tokens, overlap=self.overlap)]

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        [needs] = super().needs(above, *inputs)
        return [needs | {PLACE} if inputs[0].keys() & {"line", "offset", "page"} else needs]
