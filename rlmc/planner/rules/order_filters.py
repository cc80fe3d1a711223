"""Ask the model's filters first, and the best of them first.

>>> why = lambda P: P.rows().filter_llm("Sad? {text}").map_llm("Why? {text}", why=str)
>>> rewrite("order_filters", lambda P: why(P).filter_llm("Fair? {text}"))
before:
  filter_llm(filter_2: "Fair?")
  map_llm(why: "Why?")
  filter_llm(filter: "Sad?")
  P.rows()
after:
  map_llm(why: "Why?")
  filter_llm(filter: "Sad?", filter_2: "Fair?")
  P.rows()
why is asked only about the rows that filter_2 keeps.
filter and filter_2 are ordered by cost and observed selectivity.

The executor orders merged filters by their cost and by how many of the first rows each rejects.
A filter stays above a map whose outputs it reads, above a shared subplan and above a cascade.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.planner.rules.context import Context, Rewritten, names


def order_filters(node: Node, context: Context) -> Rewritten:
    if not isinstance(node, nodes.Filter) or context.is_fixed(below := node.child):
        return None
    if isinstance(below, nodes.Filter) and not nodes.has_cascade(node):
        merged = replace(below, tasks=below.tasks + node.tasks)
        return merged, f"{names(merged)} are ordered by cost and observed selectivity."
    if not isinstance(below, nodes.Map | nodes.Extract) or below.is_opaque or len(below.tasks) > 1:
        return None
    if node.reads(context.catalog.schema(below)) & below.writes.keys():
        return None
    sentence = f"{names(below)} is asked only about the rows that {names(node)} keeps."
    return below.with_children(node.with_children(below.child)), sentence
