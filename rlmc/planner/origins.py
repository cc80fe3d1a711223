"""Give a scan the origin columns, such as `file` and `page`, that the program names."""

from collections.abc import Iterator
from dataclasses import replace

from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Scan
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag


def with_origins(dag: Dag, catalog: Catalog) -> Dag:
    """Only a name that would be refused brings one in, so no other program's columns change."""
    for node in dag.nodes:
        try:
            catalog.schema(node)
        except Refused:
            inputs = catalog.inputs(node)
            wanted: dict[Scan, set[str]] = {}
            for child, schema, needs in zip(
                node.children, inputs, node.needs(set(), *inputs), strict=True
            ):
                for column in needs - schema.keys():
                    for scan, origin in _offering(child, column, catalog):
                        wanted.setdefault(scan, set()).add(origin)
            if not wanted:
                raise
            for scan, origins in wanted.items():
                dag = dag.replacing(scan, replace(scan, origins=(*scan.origins, *sorted(origins))))
            return with_origins(dag, catalog)
    return dag


def _offering(node: Node, column: str, catalog: Catalog) -> Iterator[tuple[Scan, str]]:
    if column in catalog.schema(node):
        return
    if isinstance(node, Scan) and column in catalog.table(node).origins:
        yield node, column
    for position, name in node.passes(column).items():
        yield from _offering(node.children[position], name, catalog)
