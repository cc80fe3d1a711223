"""Take the columns that hold a query's value out of the rows that a model is sent."""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, side_of, unprefixed
from rlmc.ir.expressions import Ref
from rlmc.ir.nodes import Node
from rlmc.ir.subqueries import Subquery
from rlmc.ir.tasks import Task
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag


def sent_once(dag: Dag, catalog: Catalog) -> Dag:
    def lifted(task: Task, node: Node) -> Task:
        found = {p: value for p in task.inputs if (value := _input(node, task, p, catalog))}
        # A row or a side needs some input of its own. If all are constant, they stay as inputs,
        # and deduplication sends them once.
        sides = {path: side_of([path]) if task.shape == "pair" else None for path in task.inputs}
        varying = {side for path, side in sides.items() if path not in found}
        constants = {path: value for path, value in found.items() if sides[path] in varying}
        if not constants:
            return task
        inputs = tuple(path for path in task.inputs if path not in constants)
        return replace(task, inputs=inputs, constants=constants, named=task.inputs)

    def change(node: Node) -> Node:
        if not isinstance(node, nodes.Semantic):
            return node
        return replace(node, tasks=tuple(lifted(task, node) for task in node.tasks))

    if not dag.find_all(nodes.Constant):
        return dag
    return Dag(nodes.transform(dag.outputs, change))


def _input(node: Node, task: Task, path: str, catalog: Catalog) -> Subquery | None:
    if isinstance(node, nodes.Pairing):
        return _on_side(node, path, catalog)
    if isinstance(node, nodes.Unary):
        return _value(node.child, unprefixed(path) if task.shape == "pair" else path, catalog)
    return None


def _on_side(node: nodes.Pairing, path: str, catalog: Catalog) -> Subquery | None:
    side = node.left if side_of([path]) == "left" else node.right
    return _value(side, unprefixed(path), catalog)


def _value(node: Node, path: str, catalog: Catalog) -> Subquery | None:
    """The subquery whose value `path` has on every row of the node, if there is one."""
    if not (column := column_of(path, catalog.schema(node))):
        return None
    fields = path[len(column) :]
    if isinstance(node, nodes.Constant) and node.column == column:
        part = nodes.Select(node.value.query, (("value", Ref(f"value{fields}")),), at=node.at)
        return Subquery(part) if fields else node.value
    if isinstance(node, nodes.Unary):
        below = node.carried(catalog.schema(node.child)).get(column)
        return _value(node.child, below + fields, catalog) if below else None
    if isinstance(node, nodes.Pairing):
        origin = node.origins(*catalog.inputs(node))[column]
        # The other side's unmatched rows would have None for it.
        if set(node.kind.unmatched) <= {side_of([origin])}:
            return _on_side(node, origin + fields, catalog)
    return None
