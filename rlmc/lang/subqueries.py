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
        if not _has_one_row(query._node):
            raise Refused(
                f"{name} needs a single value, but its query may give many rows. End that with "
                ".count(), .agg(...), .reduce_llm(...) or .limit(1), or join it to these rows."
            )
        rows = nodes.Constant(rows, name, Subquery(nodes.Scalar(query._node, at=caller())))
    return rows


def labels_from(query: Builder) -> Any:
    return Annotated[str, Subquery(nodes.LabelSet(query._rows, at=caller()))]


def _has_one_row(node: nodes.Node) -> bool:
    """At most one, whatever the input is."""
    is_whole = not getattr(node, "by", ())
    match node:
        case nodes.Grouping() | nodes.Limit(n=0 | 1) | nodes.Sample(n=0 | 1) | nodes.Rank(k=1) if (
            is_whole
        ):
            return True
        case nodes.Unary(adds_rows=False):
            return _has_one_row(node.child)
    return False
