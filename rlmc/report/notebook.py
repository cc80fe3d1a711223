"""What a notebook shows. Showing something never reads an input or asks a model."""

from collections.abc import Mapping
from functools import singledispatch
from typing import Any

from rlmc.api.building import build
from rlmc.api.parameters import stand_ins
from rlmc.api.result import Result, shortfall
from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.columns import ANY_COLUMN
from rlmc.ir.rows import Schema
from rlmc.ir.types import type_name
from rlmc.lang.outputs import outputs_of
from rlmc.lang.query import Query
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.drawing import tree
from rlmc.report.markup import is_table, render
from rlmc.sources.values import Text

_ROWS, _FAILURES = 20, 5


@singledispatch
def view(program: Any) -> str | None:
    """A program's view. None makes the notebook show plain text, as when it needs parameters."""
    try:
        return _plan_view(build(program, stand_ins(program.function)))
    except Refused:
        return None


@view.register
def result_view(result: Result) -> str:
    value = result.partial
    has_parts = isinstance(value, Mapping) and any(map(is_table, value.values()))
    return render(
        "result.html",
        result=result,
        shortfall="" if result.complete else shortfall(result),
        parts=value if has_parts else {"": value},
        most=_ROWS,
        failures=result.failures[:_FAILURES],
    )


@view.register
def query_view(query: Query) -> str:
    return _plan_view(outputs_of(query))


def _plan_view(outputs: nodes.Outputs) -> str:
    catalog, dag = _Unbound({}), Dag(outputs)
    columns, problem = {}, ""
    try:
        columns = {name: _described(catalog.schema(root)) for name, root in outputs.items()}
    except Refused as refusal:
        problem = str(refusal)
    return render("query.html", plan=tree(dag), columns=columns, problem=problem)


def _described(schema: Schema) -> list[dict[str, str]]:
    return [
        {"column": name.replace(ANY_COLUMN, "*"), "type": "the input's other columns"}
        if ANY_COLUMN in name
        else {"column": name, "type": type_name(annotation)}
        for name, annotation in schema.items()
    ]


class _Unbound(Catalog):
    """With no input, a text view's own columns are known and any other may be there too."""

    def schema(self, node: nodes.Node) -> Schema:
        if not isinstance(node, nodes.Scan):
            return super().schema(node)
        if node.view in ("rows", "search", "read"):
            return {ANY_COLUMN: None}
        return {**getattr(Text(""), node.view)(*node.arguments).schema, ANY_COLUMN: None}
