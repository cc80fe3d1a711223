"""Take the first rows before a model is asked about them.

>>> rewrite("push_limits", lambda P: P.rows().map_llm("Sad? {text}", sad=bool).limit(5))
before:
  limit(5)
  map_llm(sad: "Sad?")
  P.rows()
after:
  map_llm(sad: "Sad?")
  limit(5)
  P.rows()
sad is asked about only the first 5 rows.

>>> rewrite("push_limits", lambda P: P.rows().rank_llm("Harsher? {text}").limit(5))
before:
  limit(5)
  rank_llm(rank: "Harsher?")
  P.rows()
after:
  rank_llm(rank: "Harsher?", k=5)
  P.rows()
rank orders only the top 5.

A limit or a sample passes only operators that give one row for each row, and no cascade. A group's
limit passes those that keep its keys, and a plain one is copied into a union's parts. Above any
other, the executor still pulls no more than the limit needs. So that it can, a sort under a
limit goes below the operators that it does not read from, if its keys cannot fail on a row that
they would have dropped.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.rules.context import Context, Rewritten, names

Thinning = nodes.Limit | nodes.GroupLimit | nodes.Sample


def push_limits(node: Node, context: Context) -> Rewritten:
    return _push(node, node.child, context) if isinstance(node, Thinning) and node.n else None


def _push(limit: Thinning, node: Node, context: Context) -> Rewritten:
    if context.is_fixed(node):
        return None
    match node:
        case nodes.Rank(by=()) if isinstance(limit, nodes.Limit):
            k = min(limit.n, node.k or limit.n)
            return replace(node, k=k), f"{names(node)} orders only the top {k:,}."
        case nodes.Sort() if isinstance(limit, nodes.Limit):
            pushed = _sort_first(node, node.child, context)
            return pushed and (limit.with_children(pushed[0]), pushed[1])
        case nodes.Union() if isinstance(limit, nodes.Limit):
            return _into_parts(limit, node, context)
        case nodes.RowWise() if _is_one_for_one(node):
            carried = node.carried(context.catalog.schema(node.child))
            if any(carried.get(key) != key for key in limit.reads(context.catalog.schema(node))):
                return None
            if not isinstance(node, nodes.Semantic):
                pushed = _push(limit, node.child, context)
                return pushed and (node.with_children(pushed[0]), pushed[1])
            which = "sampled" if isinstance(limit, nodes.Sample) else "first"
            each = " of each group" if isinstance(limit, nodes.GroupLimit) else ""
            sentence = f"{names(node)} is asked about only the {which} {limit.n:,} rows{each}."
            return replace(node, child=limit.with_children(node.child)), sentence
    return None


def _is_one_for_one(node: nodes.RowWise) -> bool:
    return not (node.adds_rows or node.drops_rows or node.is_opaque)


def _into_parts(limit: nodes.Limit, union: nodes.Union, context: Context) -> Rewritten:
    """No part need give more rows than the limit, which stays above them."""
    for at, part in enumerate(parts := list(union.parts)):
        if part.most_rows > limit.n and (pushed := _push(limit, part, context)):
            parts[at] = pushed[0]
            return limit.with_children(union.with_children(*parts)), pushed[1]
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
