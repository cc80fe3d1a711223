"""Use one query's answer in another: as a column, or as labels."""

from collections.abc import Mapping
from typing import Annotated, Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.subqueries import Subquery
from rlmc.lang.builder import Builder
from rlmc.lang.locations import caller


def with_constants(rows: nodes.Node, queries: Mapping[str, Any]) -> nodes.Node:
    for name, query in queries.items():
        if query._node.most_rows > 1:
            raise Refused(
                f"{name} needs a single value, but its query may give many rows. End that with "
                ".count(), .agg(...), .reduce_llm(...) or .limit(1), or join it to these rows."
            )
        rows = nodes.Constant(rows, name, Subquery(nodes.Scalar(query._node, at=caller())))
    return rows


def labels_from(query: Builder) -> Any:
    return Annotated[str, Subquery(nodes.LabelSet(query._rows, at=caller()))]
