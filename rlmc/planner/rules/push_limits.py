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
from rlmc.ir.expressions import is_opaque
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.rules.context import Context, Rewritten, columns_read, columns_written, names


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
        case nodes.Sort() if isinstance(limit, nodes.Limit):
            sunk = _sort_first(node, node.child, context)
            return sunk and (limit.over(sunk[0]), sunk[1])
    return None


def _sort_first(sort: nodes.Sort, node: Node, context: Context) -> Rewritten:
    if not _commute(sort, node, context):
        return None
    [child] = node.children
    if sunk := _sort_first(sort, child, context):
        return node.over(sunk[0]), sunk[1]
    if not isinstance(node, nodes.Semantic):
        return None
    sentence = f"Rows are sorted before {names(node)} is asked, so that the limit can stop it."
    return node.over(sort.over(child)), sentence


def _commute(sort: nodes.Sort, node: Node, context: Context) -> bool:
    keys, schema = [key for key, _ in sort.keys], context.catalog.schema(node)
    match node:
        case nodes.Map() | nodes.Filter() if not nodes.has_cascade(node):
            exprs = keys
        case nodes.Derive():
            exprs = [*keys, *dict(node.columns).values()]
        case nodes.Where():
            exprs = [*keys, node.condition]
        case _:
            return False
    if context.dag.is_shared(node) or is_opaque(*exprs):
        return False
    safe = all(key.total and key.kind != "any" for key in (operand(k, schema) for k in keys))
    return safe and not columns_read(keys, schema) & columns_written(node)
