"""Give a scan the origin columns, such as `file` and `page`, that the program names.

The meanings of cluster_llm's themes are brought in the same way.
"""

from collections.abc import Iterator
from dataclasses import replace

from rlmc.errors import Refused
from rlmc.ir.columns import PLACE
from rlmc.ir.nodes import Drop, Node, Scan, Themes
from rlmc.ir.rows import Schema
from rlmc.ir.themes import MEANING
from rlmc.lang.locations import blame
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag


def with_origins(dag: Dag, catalog: Catalog) -> Dag:
    """Add an origin column only where its name would be refused, so valid programs keep theirs.

    PLACE is added for any node that needs it, and is dropped from the results.
    """
    # A node that does not say what it reads might take PLACE for data.
    may_hide = not any(node.expressions is None and node.is_opaque for node in dag.nodes)
    for node in dag.nodes:
        inputs = catalog.inputs(node)
        try:
            catalog.schema(node)
            wanted = _wanted(node, inputs, catalog, only=PLACE) if may_hide else {}
        except Refused:
            if not (wanted := _wanted(node, inputs, catalog)):
                raise
        for scan, origins in wanted.items():
            dag = dag.replacing(scan, replace(scan, origins=(*scan.origins, *sorted(origins))))
        if wanted:
            return with_origins(dag, catalog)
    return Dag({name: _without_places(root, catalog) for name, root in dag.outputs.items()})


def _wanted(
    node: Node, inputs: list[Schema], catalog: Catalog, only: str | None = None
) -> dict[Scan | Themes, set[str]]:
    wanted: dict[Scan | Themes, set[str]] = {}
    with blame(node.at):
        needs = node.needs(set(), *inputs)
    for child, columns in zip(node.children, needs, strict=True):
        for column in columns & {only} if only else columns:
            for scan, origin in _offering(child, column, catalog):
                wanted.setdefault(scan, set()).add(origin)
    return wanted


def _without_places(root: Node, catalog: Catalog) -> Node:
    places = [name for name in catalog.schema(root) if name.rpartition(".")[2] == PLACE]
    return Drop(root, tuple(places), at=root.at) if places else root


def _offering(node: Node, column: str, catalog: Catalog) -> Iterator[tuple[Scan | Themes, str]]:
    if column in catalog.schema(node):
        return
    if isinstance(node, Scan) and column in catalog.table(node).origins:
        yield node, column
    if isinstance(node, Themes) and column == MEANING:
        yield node, column
        return
    for position, name in node.passes(column).items():
        yield from _offering(node.children[position], name, catalog)
