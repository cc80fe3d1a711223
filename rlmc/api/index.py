"""Keep a pandas index with its rows.

Each row's position rides through the plan as a hidden last column, and is taken off the result.
Models, the user's functions and `distinct` never see it.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from rlmc.api.data import Data
from rlmc.api.result import Result
from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.columns import visible
from rlmc.ir.expressions import Host, Ref
from rlmc.ir.nodes import Node
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.notices import notice
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.origins import with_origins
from rlmc.sources.source import Source, Table
from rlmc.sources.values import Items

Holder = TypeVar("Holder", Node, Task)

POSITION = "__position__"  # after a join it is left.__position__


def with_positions(
    root: Node, sources: Mapping[str, Source], name: str
) -> tuple[Node, Mapping[str, Source]] | None:
    """The same query, numbering the rows of the input `name`. None if its rows are not those."""
    written = Catalog(sources)
    try:
        written.schema(root)  # a refusal must not list the hidden column
    except Refused:  # it may name a column that is there only on request, such as theme_meaning
        root = with_origins(Dag({"": root}), written).outputs[""]
    scan = next(each for each in nodes.find_all(nodes.Scan, root) if each.input == name)
    if not (table := written.table(scan)).schema:
        return None
    sources = {**sources, name: _Numbered(table)}
    catalog = Catalog(sources)

    def hidden_in(node: Node) -> list[str]:
        return [column for column in catalog.schema(node) if column.endswith(POSITION)]

    def own(node: Node) -> tuple[str, ...]:
        return tuple(column for column in catalog.schema(node) if not column.endswith(POSITION))

    def unnumbered(node: Node) -> Node:
        if not hidden_in(node):
            return node
        return nodes.Reshaped(node, tuple((each, Ref(each)) for each in own(node)), at=node.at)

    def carrying(node: Node) -> Node:
        if isinstance(node, nodes.Scan):
            return replace(node, view="rows") if node == scan else node
        first, *others = node.children
        if isinstance(node, nodes.Distinct) and not node.columns and hidden_in(first):
            return replace(node, columns=tuple(visible(own(first))))
        if node.expressions is None:  # it may read any column, so it must not see the position
            if hidden_in(first) and not isinstance(node, nodes.Scalar | nodes.LabelSet):
                notice(f"After {node.name}, rows are numbered from 0 and not by the frame's index.")
            return node.with_children(*map(unnumbered, node.children))
        if node.name != "union":  # the rows of any other operator come from its first input
            node = node.with_children(first, *map(unnumbered, others))
        if not (hidden := hidden_in(first)):
            return node
        node = _hiding_within(node)
        if isinstance(node, nodes.Select):
            return replace(node, columns=(*node.columns, (POSITION, Ref(hidden[0]))))
        return node

    numbered = nodes.transform({"": root}, carrying)[""]
    return (numbered, sources) if hidden_in(numbered) else None


def with_index(result: Result, data: Data) -> Result:
    """The result without the hidden column, and with the index that its rows had."""
    columns = result._schemas[""]
    hidden = next(column for column in columns if column.endswith(POSITION))
    positions = [row[hidden] for row in result.partial]
    return replace(
        result,
        partial=list(map(_visible, result.partial)),
        failures=[replace(failure, row=_visible(failure.row)) for failure in result.failures],
        _schemas={"": _visible(columns)},
        # An outer join or a union can bring in rows that never had a place.
        _index=None if None in positions else (data.index.take(positions), data.index_columns),
    )


class _Numbered(Items):
    def __init__(self, table: Table) -> None:
        def read(origins: Collection[str] = ()) -> Iterator[Row]:
            return (row | {POSITION: at} for at, row in enumerate(table.read_with(origins)))

        super().__init__(read, table.count or 0, [*table.schema, POSITION])
        self._table = Table.with_origins(
            {**table.schema, POSITION: int}, table.origins, read, table.count
        )


def _visible(row: Mapping[str, Any]) -> Row:
    return {name: value for name, value in row.items() if not name.endswith(POSITION)}


def _hiding(field: Any) -> Any:
    """A node's field, with any Python function in it shown only the user's own columns."""
    if isinstance(field, Host):
        return Host(functools.wraps(field.function)(lambda row: field.function(_visible(row))))
    if isinstance(field, Task):
        return _hiding_within(field)
    return tuple(map(_hiding, field)) if type(field) is tuple else field


def _hiding_within(holder: Holder) -> Holder:
    fields = dataclasses.fields(holder)
    return replace(holder, **{each.name: _hiding(getattr(holder, each.name)) for each in fields})
