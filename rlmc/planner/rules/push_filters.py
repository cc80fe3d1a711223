"""Test plain conditions before a model is asked.

    P.rows().filter_llm(...).where("film == 'Up'")
    P.rows().where("film == 'Up'").filter_llm(...)

A condition stays where it is if it reads what an operator below wrote, if a limit, a host
function, a sample, a cascade or a shared subplan is in the way, or if it can fail and would meet
rows that the program never shows it.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, side_of, unprefixed
from rlmc.ir.expressions import Expr, Ref, conjunction, conjuncts, is_opaque, paths, rename
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.check import joined_names
from rlmc.planner.rules.context import Context, Rewritten, columns_read, columns_written, names

Sunk = tuple[Node, nodes.Semantic] | None
"""A subplan with the condition inside it, and an operator that is spared rows by that."""


def push_filters(node: Node, context: Context) -> Rewritten:
    if not isinstance(node, nodes.Where) or is_opaque(node.condition):
        return None
    parts = conjuncts(node.condition)
    for at, part in enumerate(parts):
        total = operand(part, context.catalog.schema(node)).total
        if (total or at == 0) and (sunk := _Sinker(node, total, context).sink(part, node.child)):
            rest = conjunction(parts[:at] + parts[at + 1 :])
            new = replace(node, child=sunk[0], condition=rest) if rest else sunk[0]
            return new, f"{part} is tested before {names(sunk[1])} is asked."
    return None


class _Sinker:
    def __init__(self, origin: nodes.Where, total: bool, context: Context) -> None:
        self.origin, self.total, self.context = origin, total, context

    def sink(self, test: Expr, node: Node) -> Sunk:
        if self.context.dag.is_shared(node) or nodes.has_cascade(node):
            return None
        if isinstance(node, nodes.Pairing):
            return self._into_join(test, node) if self.total else None
        if (below := self._below(test, node)) is None:
            return None
        return self._under(below, node, 0)

    def _under(self, test: Expr, node: Node, position: int) -> Sunk:
        children = list(node.children)
        sunk = self.sink(test, children[position])
        if not sunk and isinstance(node, nodes.Semantic):
            sunk = replace(self.origin, child=children[position], condition=test), node
        if not sunk:
            return None
        children[position] = sunk[0]
        return node.over(*children), sunk[1]

    def _below(self, test: Expr, node: Node) -> Expr | None:
        """The same condition on the node's input, if there is one."""
        schema = self.context.catalog.schema(node)
        read = columns_read([test], schema)
        legal = not read & columns_written(node)
        match node:
            case nodes.Select() if not is_opaque(*dict(node.columns).values()):
                origins = {name: e.path for name, e in node.columns if isinstance(e, Ref)}
                return _renamed(test, origins) if read <= origins.keys() else None
            case nodes.Derive():
                legal &= not is_opaque(*dict(node.columns).values())
            case nodes.Sort():
                legal &= not is_opaque(*(key for key, _ in node.keys))
            case nodes.Map():
                legal &= self.total or all(task.kind == "map" for task in node.tasks)
            case nodes.Where():
                legal &= self.total and not is_opaque(node.condition)
            case nodes.Filter() | nodes.Parse() | nodes.Explode() | nodes.Rank(k=None):
                legal &= self.total
            case nodes.Aggregate() | nodes.Reduce():
                legal = bool(node.by) and read <= set(node.by)
            case nodes.Distinct():
                legal = not node.columns or read <= set(node.columns)
            case _:
                legal = False
        return test if legal else None

    def _into_join(self, test: Expr, node: nodes.Pairing) -> Sunk:
        if node.on and is_opaque(node.on):
            return None
        origins = joined_names(node, *self.context.catalog.inputs(node))
        test = _renamed(test, origins)
        side = side_of(paths(test))
        if side == "left":
            return self._under(rename(test, unprefixed), node, 0)
        # Fewer right rows would change which are the nearest, or which left rows go unmatched.
        if getattr(node, "candidates", None) or getattr(node, "how", None) == "left":
            return None
        if side == "right":
            return self._under(rename(test, unprefixed), node, 1)
        if isinstance(node, nodes.JoinLLM):
            return replace(node, on=conjunction([*conjuncts(node.on), test])), node
        return None


def _renamed(test: Expr, origins: dict[str, str]) -> Expr:
    def origin(path: str) -> str:
        column = column_of(path, origins)
        return origins[column] + path[len(column) :] if column else path

    return rename(test, origin)
