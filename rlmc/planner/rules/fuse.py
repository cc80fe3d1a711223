"""Ask several questions about a long row in one request, so that it is read once.

>>> def program(P):
...     return P.rows().map_llm("Sad? {essay}", sad=bool).map_llm("Fair? {essay}", fair=bool)
>>> rewrite("fuse", program)
before:
  map_llm(fair: "Fair?")
  map_llm(sad: "Sad?")
  P.rows()
after:
  map_llm(sad: "Sad?", fair: "Fair?")
  P.rows()
sad and fair share requests, so each row is read once.

Several outputs need a JSON reply, which costs more than it saves on short rows, so the cost model
decides. Both operators must read the same columns of the same rows with the same options, and
have no examples, no cascade and no votes, where a dispute over one answer would have both asked
again. Nothing fuses onto a filter, whose rejected rows the next operator never reads.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.ir.tasks import Task, as_asked
from rlmc.models.usage import OUTPUT_WEIGHT
from rlmc.planner.pricing import Cost
from rlmc.planner.rules.context import Context, Rewritten, names

_MUST_AGREE = ("inputs", "model", "pack", "auto_pack", "on_error", "sampling", "when", "reasons")


def fuse(node: Node, context: Context) -> Rewritten:
    if not (isinstance(node, nodes.Map | nodes.Filter) and isinstance(node.child, nodes.Map)):
        return None
    below = node.child
    fused = replace(below, tasks=below.tasks + node.tasks)
    outputs = [output.name for output in as_asked(fused.tasks).outputs]
    if (
        context.dag.is_shared(below)
        or below.drops_rows
        or any(_options(task) != _options(below.task) for task in node.tasks)
        or nodes.has_cascade(fused)
        or any(task.demos or task.votes for task in fused.tasks)
        or node.reads(context.catalog.schema(below)) & below.writes.keys()
        or len(set(outputs)) < len(outputs)
    ):
        return None
    form, cost = context.estimator.form(node.task), context.estimator.cost
    if form.endpoint.embedded or form.task.pack == 1:
        return None
    if _weight(cost(fused)) >= _weight(cost(below) + cost(node)):
        return None
    return fused, f"{names(fused)} share requests, so each row is read once."


def _options(task: Task) -> list[object]:
    return [repr(task.constants), *(getattr(task, name) for name in _MUST_AGREE)]


def _weight(cost: Cost) -> float:
    return cost.likely.usd or cost.likely.input_tokens + OUTPUT_WEIGHT * cost.likely.output_tokens
