"""Take the first rows before a model is asked about them.

    P.lines().map_llm(...).limit(5)        P.lines().rank_llm(...).limit(5)
    P.lines().limit(5).map_llm(...)        P.lines().rank_llm(..., k=5)

A limit or a sample passes only operators that give one row for each row, and no cascade. Above
any other, the executor still pulls no more than the limit needs.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.expressions import is_opaque
from rlmc.ir.nodes import Node
from rlmc.planner.rules.context import Context, Rewritten, names


def push_limits(node: Node, context: Context) -> Rewritten:
    if not (isinstance(node, nodes.Limit | nodes.Sample) and node.n):
        return None
    return _sink(node, node.child, context)


def _sink(limit: nodes.Limit | nodes.Sample, node: Node, context: Context) -> Rewritten:
    if context.dag.is_shared(node) or nodes.has_cascade(node):
        return None
    match node:
        case nodes.Rank() if isinstance(limit, nodes.Limit):
            k = min(limit.n, node.k or limit.n)
            return replace(node, k=k), f"{names(node)} orders only the top {k:,}."
        case nodes.Map() if all(task.kind == "map" for task in node.tasks):
            which = "first" if isinstance(limit, nodes.Limit) else "sampled"
            sentence = f"{names(node)} is asked about only the {which} {limit.n:,} rows."
            return node.over(limit.over(node.child)), sentence
        case nodes.Derive() | nodes.Select() if not is_opaque(*dict(node.columns).values()):
            sunk = _sink(limit, node.child, context)
            return sunk and (node.over(sunk[0]), sunk[1])
    return None
