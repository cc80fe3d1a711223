"""What a node does to one row. The executor runs these on every row, the estimator on a sample."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import regex

from rlmc.ir import nodes
from rlmc.ir.columns import resolve, unprefixed
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Task
from rlmc.ir.terms import comparable, operand, term
from rlmc.ir.values import identity, in_order
from rlmc.models.forms.base import payload
from rlmc.models.forms.pairs import sides

RowWise = nodes.Where | nodes.Derive | nodes.Select | nodes.Parse | nodes.Explode
Kernel = Callable[[Row], Sequence[Row]]
Encoder = Callable[[Row], str | None]

ROW_ERRORS = (
    *(ArithmeticError, AttributeError, LookupError, RecursionError, TimeoutError, TypeError),
    *(ValueError, re.error, regex.error),
)
"""What bad data can make an expression raise."""


def kernel(node: RowWise, schema: Schema) -> Kernel:
    """The rows that one row becomes."""
    match node:
        case nodes.Where():
            holds = operand(node.condition, schema).evaluate
            return lambda row: (row,) if holds(row) else ()
        case nodes.Select():
            columns = [(name, term(expr, schema).evaluate) for name, expr in node.columns]
            return lambda row: ({name: evaluate(row) for name, evaluate in columns},)
        case nodes.Derive():
            return _derive(node, dict(schema))
        case nodes.Parse():
            return lambda row: (row | node.line.read(row["text"]),)
        case nodes.Explode():
            items = reader(node.column, schema)
            return lambda row: [row | {node.column: item} for item in _listed(items(row))]


def reader(path: str, schema: Schema) -> Callable[[Row], Any]:
    return resolve(path, schema)[1]


def keyer(paths: Sequence[str], schema: Schema) -> Callable[[Row], str]:
    readers = [reader(path, schema) for path in paths]
    return lambda row: identity([read(row) for read in readers])


def join_keyers(node: nodes.Pairing, left: Schema, right: Schema) -> list[Encoder]:
    """Each side's hash key. A row with a None or NaN in its key has none, and matches nothing."""
    pairs = [comparable(operand(a, left), operand(b, right)) for a, b in node.equal]

    def keyer_of(side: int) -> Encoder:
        def key(row: Row) -> str | None:
            values = [pair[side].evaluate(row) for pair in pairs]
            return None if any(v is None or v != v for v in values) else identity(values)

        return key

    return [keyer_of(0), keyer_of(1)]


def encoder(inputs: Sequence[str], schema: Schema, skip_empty: bool = True) -> Encoder:
    """The text that a model is sent for a row. There is none if every input is None."""
    readers = [reader(path, schema) for path in inputs]

    def encode(row: Row) -> str | None:
        values = [read(row) for read in readers]
        empty = skip_empty and values.count(None) == len(values)
        return None if empty else payload(inputs, values)

    return encode


def side_encoders(task: Task, *schemas: Schema) -> list[Encoder]:
    named = zip(sides(task), schemas, strict=False)
    return [encoder([unprefixed(name) for name in names], schema) for names, schema in named]


def _derive(node: nodes.Derive, schema: dict[str, Any]) -> Kernel:
    columns = []
    for name, expr in node.columns:
        found = term(expr, schema)
        schema[name] = found.type
        columns.append((name, found.evaluate))

    def derive(row: Row) -> Sequence[Row]:
        row = dict(row)
        for name, evaluate in columns:
            row[name] = evaluate(row)
        return (row,)

    return derive


def _listed(value: Any) -> Any:
    if value is None or isinstance(value, list | tuple | set | frozenset):
        return in_order(value or ())
    raise TypeError(f"explode needs a list, not {value!r:.60}")
