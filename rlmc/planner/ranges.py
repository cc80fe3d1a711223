"""The least and the most that an aggregated value can be.

Without them no sample bounds a mean, since one unread row could hold anything.
"""

import sys
from collections.abc import Iterable, Mapping
from decimal import Decimal
from operator import add, mul, sub, truediv
from typing import Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.expressions import Call, Const, Expr, Ref
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Output, agreement_of
from rlmc.ir.terms import term
from rlmc.ir.types import kind_of, members
from rlmc.models import schemas
from rlmc.planner.catalog import Catalog
from rlmc.statistics.intervals import Measure

Range = tuple[float, float]
Ranges = Mapping[str, Range | None]

_ARITHMETIC = {"+": add, "-": sub, "*": mul, "/": truediv}


def widened(ranges: Ranges, rows: Iterable[Row], schema: Schema) -> Ranges:
    """The ranges of the numeric columns, with these rows too."""
    names = [name for name, annotation in schema.items() if kind_of(annotation) == "number"]
    rows = list(rows)
    return {n: _of([*(ranges.get(n) or ()), *[row.get(n) for row in rows]]) for n in names}


def measures(node: nodes.Estimate, catalog: Catalog, read: Ranges) -> list[Measure]:
    """One for each fold. `read` has the ranges of the columns that are there before any model."""
    known = {name: found or (0, 0) for name, found in read.items()}
    for step in node.steps:
        known = _after(step, catalog, known)
    schema, found = catalog.schema(node.child), []
    for _, fold, expr in node.folds:
        binary = fold == "count" or _is_binary(expr, schema)
        if not (ends := (0, 1) if binary else _range(expr, schema, known)):
            raise Refused(
                f"{fold}({expr}) cannot be estimated, since nothing bounds its values. Give the "
                "output a range, as in Annotated[int, Field(ge=1, le=5)] or Literal[1, 2, 3]."
            )
        found.append(Measure(fold == "mean", ends[0], ends[1], binary))
    return found


def _after(step: nodes.Node, catalog: Catalog, before: Ranges) -> dict[str, Range]:
    known, schema = dict(before), dict(catalog.inputs(step)[0])
    match step:
        case nodes.Map():
            known |= {
                o.name: _declared(o) for t in step.tasks if t.kind == "map" for o in t.outputs
            }
            if step.task.votes:
                known |= {agreement_of(o.name): (0, 1) for o in step.task.outputs}
        case nodes.Extract():
            known |= {output.name: _declared(output) for output in step.task.outputs}
        case nodes.Select():
            known = {name: _range(expr, schema, before) for name, expr in step.columns}
        case nodes.Derive():
            for name, expr in step.columns:
                known[name], schema[name] = _range(expr, schema, known), term(expr, schema).type
        case nodes.Unary():
            known = {name: before.get(old) for name, old in step.carried(schema).items()}
    return {name: found for name, found in known.items() if found}


def _declared(output: Output) -> Range | None:
    if kind_of(output.type) != "number":
        return None
    if values := members(output.type):
        return _of(values)
    schema = schemas.inline(output.schema)
    [schema, *_] = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    ends = [
        schema.get(end, schema.get(f"exclusive{end.title()}")) for end in ("minimum", "maximum")
    ]
    return None if None in ends else _of(ends)


def _is_binary(expr: Expr, schema: Schema) -> bool:
    match expr:
        case Const(value):
            return value is None or value in (0, 1)
        case Call("if", (_, *choices)) | Call("coalesce", [*choices]):
            return all(_is_binary(choice, schema) for choice in choices)
        case Call("int" | "float", (only,)):
            return _is_binary(only, schema)
    return term(expr, schema).kind == "bool"


def _range(expr: Expr, schema: Schema, known: Ranges) -> Range | None:
    match expr:
        case Const(value) if value is not None:
            return _of([value])
        case _ if _is_binary(expr, schema):
            return 0, 1
        case Ref(path):
            return known.get(path)
        case Call("if", (_, *choices)) | Call("coalesce" | "min" | "max" | "float", [*choices]):
            parts = [_range(choice, schema, known) for choice in choices if choice != Const(None)]
            return None if None in parts else _of([end for part in parts for end in part or ()])
        case Call("negate", (only,)):
            return _range(Call("-", (Const(0), only)), schema, known)
        case Call(function, (first, second)) if function in _ARITHMETIC:
            left, right = _range(first, schema, known), _range(second, schema, known)
            if left and right and (function != "/" or right[0] * right[1] > 0):
                return _of([_ARITHMETIC[function](a, b) for a in left for b in right])
    return None


def _of(values: Iterable[Any]) -> Range | None:
    numbers = [v for v in values if isinstance(v, int | float | Decimal) and _fits_a_float(v)]
    return (float(min(numbers)), float(max(numbers))) if numbers else None


def _fits_a_float(value: Any) -> bool:
    return bool(value == value and abs(value) <= sys.float_info.max)
