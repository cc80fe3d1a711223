"""What a rule may ask about the plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, side_of, unprefixed
from rlmc.ir.expressions import Expr, Ref, is_opaque, paths
from rlmc.ir.nodes import Node
from rlmc.ir.rows import Schema
from rlmc.planner.catalog import Catalog
from rlmc.planner.check import both_sides, joined_names
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator

Rewritten = tuple[Node, str] | None
"""The new node, and a sentence that says what changed."""


@dataclass(frozen=True)
class Context:
    dag: Dag
    catalog: Catalog
    estimator: Estimator

    @cached_property
    def needed(self) -> dict[Node, set[str]]:
        """For each node, the columns that something above it reads."""
        needed: dict[Node, set[str]] = {node: set() for node in self.dag.nodes}
        for root in self.dag.outputs.values():
            needed[root] |= self.catalog.schema(root).keys()
        for node in reversed(self.dag.nodes):
            inputs = self.catalog.inputs(node)
            if isinstance(node, nodes.Pairing):
                needs = _pairing_needs(node, needed[node], *inputs)
            else:
                needs = [_needs(node, needed[node], schema) for schema in inputs]
            for child, columns in zip(node.children, needs, strict=True):
                needed[child] |= columns
        return needed


def columns_read(exprs: Iterable[Expr], schema: Schema) -> set[str]:
    if is_opaque(*(exprs := list(exprs))):
        return set(schema)
    return {column_of(path, schema) or path for path in paths(*exprs)}


def columns_written(node: Node) -> set[str]:
    """The columns that a node adds to, or replaces in, the rows that it passes on."""
    match node:
        case nodes.Derive():
            return {name for name, _ in node.columns}
        case nodes.Parse():
            return set(node.line.schema)
        case nodes.Explode():
            return {node.column}
        case nodes.Map():
            return {o.name for task in node.tasks if task.kind == "map" for o in task.outputs}
        case nodes.Resolve():
            return {"entity"}
    return set()


def names(node: nodes.Semantic) -> str:
    return " and ".join(task.name for task in node.tasks)


def _reads(node: Node, schema: Schema) -> list[Expr]:
    found: list[Expr] = [Ref(key) for key in getattr(node, "by", ())]
    match node:
        case nodes.Resolve():
            return [Ref(unprefixed(name)) for name in node.task.inputs]
        case nodes.Semantic():
            return found + [Ref(name) for task in node.tasks for name in task.inputs]
        case nodes.Where():
            return [node.condition]
        case nodes.Derive() | nodes.Select():
            return [expr for _, expr in node.columns]
        case nodes.Parse():
            return [Ref("text")]
        case nodes.Explode() | nodes.Value():
            return [Ref(node.column)]
        case nodes.Distinct():
            return [Ref(name) for name in node.columns or schema]
        case nodes.Sort():
            return [key for key, _ in node.keys]
        case nodes.Aggregate():
            return found + [expr for _, _, expr in node.folds]
    return found


def _needs(node: Node, above: set[str], schema: Schema) -> set[str]:
    reshapes = isinstance(node, nodes.Select | nodes.Aggregate | nodes.Reduce | nodes.Value)
    # Even a column that this node replaces, since its place in the order comes from below.
    passed = set() if reshapes else above & schema.keys()
    return passed | columns_read(_reads(node, schema), schema)


def _pairing_needs(node: nodes.Pairing, above: set[str], *inputs: Schema) -> list[set[str]]:
    origins = joined_names(node, *inputs)
    read = [*([node.on] if node.on else []), *_reads(node, {})]
    wanted = {origins[name] for name in above & origins.keys()}
    wanted |= columns_read(read, both_sides(*inputs))
    # A join on keys names its columns by which ones clash, so those must stay.
    clashing = inputs[0].keys() & inputs[1].keys() if getattr(node, "shared", ()) else set()
    return [
        {unprefixed(name) for name in wanted if side_of([name]) == side}
        | columns_read([keys[at] for keys in node.equal], inputs[at])
        | clashing
        for at, side in enumerate(("left", "right"))
    ]
