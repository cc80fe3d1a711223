"""Take the first rows before a model is asked about them.

    P.lines().map_llm(...).limit(5)        P.lines().rank_llm(...).limit(5)
    P.lines().limit(5).map_llm(...)        P.lines().rank_llm(..., k=5)

A limit or a sample passes only operators that give one row for each row, and no cascade. Above
any other, the executor still pulls no more than the limit needs. So that it can, a sort under a
limit goes below the operators that it does not read from, if its keys cannot fail on a row that
they would have dropped.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.rules.context import Context, Rewritten, names


def push_limits(node: Node, context: Context) -> Rewritten:
    if not (isinstance(node, nodes.Limit | nodes.Sample) and node.n):
        return None
    return _push(node, node.child, context)


def _push(limit: nodes.Limit | nodes.Sample, node: Node, context: Context) -> Rewritten:
    if context.is_fixed(node):
        return None
    match node:
        case nodes.Rank() if isinstance(limit, nodes.Limit):
            k = min(limit.n, node.k or limit.n)
            return replace(node, k=k), f"{names(node)} orders only the top {k:,}."
        case nodes.Sort() if isinstance(limit, nodes.Limit):
            pushed = _sort_first(node, node.child, context)
            return pushed and (limit.with_children(pushed[0]), pushed[1])
        case nodes.RowWise(adds_rows=False, drops_rows=False, is_opaque=False):
            if not isinstance(node, nodes.Semantic):
                pushed = _push(limit, node.child, context)
                return pushed and (node.with_children(pushed[0]), pushed[1])
            which = "first" if isinstance(limit, nodes.Limit) else "sampled"
            sentence = f"{names(node)} is asked about only the {which} {limit.n:,} rows."
            return replace(node, child=limit.with_children(node.child)), sentence
    return None


def _sort_first(sort: nodes.Sort, node: Node, context: Context) -> Rewritten:
    if not (isinstance(node, nodes.RowWise) and _commute(sort, node, context)):
        return None
    if pushed := _sort_first(sort, node.child, context):
        return replace(node, child=pushed[0]), pushed[1]
    if not isinstance(node, nodes.Semantic):
        return None
    sentence = f"Rows are sorted before {names(node)} is asked, so that the limit can stop it."
    return replace(node, child=sort.with_children(node.child)), sentence


def _commute(sort: nodes.Sort, node: nodes.RowWise, context: Context) -> bool:
    if context.is_fixed(node) or node.adds_rows or node.is_opaque or node.writes is None:
        return False
    schema = context.catalog.schema(node)
    keys = [operand(key, schema) for key in sort.expressions]
    safe = all(key.total and key.kind != "any" for key in keys)
    return safe and sort.reads(schema).isdisjoint(node.writes)
