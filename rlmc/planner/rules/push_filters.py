"""Test plain conditions before a model is asked.

>>> rewrite("push_filters", lambda P: P.rows().filter_llm("Sad? {text}").where("stars > 3"))
before:
  where(stars > 3)
  filter_llm(filter: "Sad?")
  P.rows()
after:
  filter_llm(filter: "Sad?")
  where(stars > 3)
  P.rows()
stars > 3 is tested before filter is asked.

A condition stays where it is if it reads what an operator below wrote, if a limit, a host
function, a sample, a cascade or a shared subplan is in the way, or if it can fail and would meet
rows that the program never shows it.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import side_of
from rlmc.ir.expressions import Expr, conjunction, conjuncts, paths
from rlmc.ir.nodes import Node
from rlmc.ir.terms import operand
from rlmc.planner.rules.context import Context, Rewritten, names

Pushed = tuple[Node, nodes.Semantic] | None
"""A subplan with the condition inside it, and an operator that is spared rows by that."""


def push_filters(node: Node, context: Context) -> Rewritten:
    if not isinstance(node, nodes.Where) or node.is_opaque:
        return None
    parts = conjuncts(node.condition)
    for at, part in enumerate(parts):
        total = operand(part, context.catalog.schema(node)).total
        where = replace(node, condition=part)
        if (total or at == 0) and (pushed := _push(where, total, context)):
            rest = conjunction(parts[:at] + parts[at + 1 :])
            new = replace(node, child=pushed[0], condition=rest) if rest else pushed[0]
            return new, f"{part} is tested before {names(pushed[1])} is asked."
    return None


def _push(where: nodes.Where, total: bool, context: Context) -> Pushed:
    if context.is_fixed(node := where.child):
        return None
    tests = node.pushed(where.condition, total, *context.catalog.inputs(node))
    if not tests:
        return _into_join(where.condition, node) if total else None
    children, spared = list(node.children), None
    for position, test in tests.items():
        children[position] = lower = replace(where, child=children[position], condition=test)
        if pushed := _push(lower, total, context):
            children[position], spared = pushed
    spared = spared or (node if isinstance(node, nodes.Semantic) else None)
    return (node.with_children(*children), spared) if spared else None


def _into_join(test: Expr, node: Node) -> Pushed:
    """A test that reads both sides becomes part of `on`, so the pairs that fail are not judged."""
    if not isinstance(node, nodes.JoinLLM) or node.is_opaque or side_of(paths(test)):
        return None
    if not node.kind.is_pairwise or not all(map(node.may_shrink, nodes.SIDES)):
        return None
    return replace(node, on=conjunction([*conjuncts(node.on), test])), node
