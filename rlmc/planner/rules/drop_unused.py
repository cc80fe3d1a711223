"""Do not pay for outputs that nothing reads.

>>> def program(P):
...     return P.rows().map_llm("Sad? {text}", sad=bool, why=str).select("sad")
>>> rewrite("drop_unused", program)
before:
  select(sad)
  map_llm(sad: "Sad?" -> sad why)
  P.rows()
after:
  select(sad)
  map_llm(sad: "Sad?")
  P.rows()
Nothing reads why, so the model is not asked for it.

A host function is taken to read every column. A reduce keeps all its outputs, since the upper
levels of its tree read them. An extracted value and its quote stay or go together. With votes, an
output stays if its agreement is read, and free text keeps the outputs whose majority chooses it.
"""

from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import ANY_COLUMN, columns_read
from rlmc.ir.extraction import fields_of_task
from rlmc.ir.nodes import Node
from rlmc.ir.tasks import agreement_of
from rlmc.ir.votes import is_comparable
from rlmc.planner.rules.context import Context, Rewritten


def drop_unused(node: Node, context: Context) -> Rewritten:
    if isinstance(node, nodes.Map) and len(node.tasks) == 1:
        return _drop_outputs(node, _needed(node, context))
    if isinstance(node, nodes.Themes) and _needed(node, context).isdisjoint(node.writes):
        return node.child, "Nothing reads theme, so the model is not asked for it."
    if isinstance(node, nodes.Constant) and node.column not in _needed(node, context):
        return node.child, f"Nothing reads {node.column} from the rows, so it is not put on them."
    if isinstance(node, nodes.Extract):
        pairs = [{value.name, quote.name} for value, quote in fields_of_task(node.task)]
        needed = _needed(node, context)
        return _drop_outputs(node, {name for pair in pairs if pair & needed for name in pair})
    if isinstance(node, nodes.Projection) and _feeds_on_a_model(node):
        return _drop_columns(node, context)
    return None


def _needed(node: nodes.Unary, context: Context) -> set[str]:
    """A union checks the types of unread columns too, so a step that changes one must stay."""
    if not context.dag.find_all(nodes.Union):
        return context.needed[node]
    before, after = map(context.catalog.schema, (node.child, node))
    retyped = {name for name in node.writes or () if name in before and before[name] != after[name]}
    return context.needed[node] | retyped


def _drop_outputs(node: nodes.PerRow, needed: set[str]) -> Rewritten:
    outputs = node.task.outputs
    if node.task.votes:
        needed = needed | {o.name for o in outputs if agreement_of(o.name) in needed}
        if any(o.name in needed and not is_comparable(o) for o in outputs):
            needed |= {o.name for o in outputs if is_comparable(o)}
    if not (unused := {output.name for output in outputs} - needed):
        return None
    kept = tuple(output for output in outputs if output.name in needed)
    new = replace(node, tasks=(replace(node.task, outputs=kept),)) if kept else node.child
    return new, f"Nothing reads {', '.join(sorted(unused))}, so the model is not asked for it."


def _drop_columns(node: nodes.Projection, context: Context) -> Rewritten:
    """An unused column would keep alive the outputs that it is computed from."""
    needed = _needed(node, context) | {name for name, _ in node.columns if ANY_COLUMN in name}
    if isinstance(node, nodes.Derive):
        needed |= columns_read(node.expressions, context.catalog.schema(node))
    unused = dict(node.columns).keys() - needed
    if not unused or node.is_opaque:
        return None
    kept = tuple(column for column in node.columns if column[0] in needed)
    new = replace(node, columns=kept) if kept or isinstance(node, nodes.Select) else node.child
    return new, f"Nothing reads {', '.join(sorted(unused))}, so it is not computed."


def _feeds_on_a_model(node: Node) -> bool:
    return any(
        isinstance(below, nodes.Map | nodes.Extract | nodes.Constant) for below in nodes.walk(node)
    )
