"""Have the model order short lists, so that a row is read once a round and not once a comparison.

>>> rewrite("rank_by_lists", lambda P: P.rows().rank_llm("Which is harsher? {text}"))
before:
  rank_llm(rank: "Which is harsher?")
  P.rows()
after:
  rank_llm(rank: "Which is harsher?")
  P.rows()
rank orders short lists, and not pairs.

Pairs remain where the prompt was written or tuned for them, and for a model that reads rows alone.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.planner.rules.context import Context, Rewritten, names


def rank_by_lists(node: Node, context: Context) -> Rewritten:
    if not isinstance(node, nodes.Rank) or node.by_lists or node.task.demos or node.task.is_tuned:
        return None
    form = context.estimator.form(node.task)
    if form.endpoint.embedded or form.task.pack == 1:
        return None
    return replace(node, by_lists=True), f"{names(node)} orders short lists, and not pairs."
