"""What the option `accuracy` does to a plan: it makes a cascade of every operator that can be one.

This comes after the rules, so a `where` or a limit has already spared what rows it can.
"""

from collections.abc import Iterator
from dataclasses import replace

from rlmc.ir import nodes
from rlmc.ir.columns import types_of
from rlmc.ir.nodes import Node
from rlmc.ir.subqueries import UNKNOWN_LABELS
from rlmc.ir.tasks import Cascade, Output, Task
from rlmc.ir.types import holds_pictures
from rlmc.models.forms.rows import options_of
from rlmc.models.usage import Usage
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator
from rlmc.planner.forecasts import UNLEARNT, percent

_OFFERED = 0.95
_WORTH_OFFERING = 0.7  # of the exact cost


def cascaded(dag: Dag, catalog: Catalog, accuracy: float | None) -> Dag:
    if not accuracy:
        return dag
    # Nodes change as their inputs do, so they are known by their tasks' names.
    free = [node for node in dag.semantic if not _obstacle(node, dag)]
    chosen = {t.name for node in free if not _shows_pictures(node, catalog) for t in node.tasks}

    def change(node: Node) -> Node:
        if not isinstance(node, nodes.Map | nodes.Filter) or node.task.name not in chosen:
            return node
        below = node.child
        for task in node.tasks:
            kind = nodes.Map if task.kind == "map" else nodes.Filter
            task = replace(task, cascade=task.cascade or Cascade(None, accuracy))
            below = kind(child=below, tasks=(task,), at=node.at)
        return below

    return Dag(nodes.transform(dag.outputs, change))


def left_exact(dag: Dag) -> Iterator[str]:
    """A sentence for each operator of a cascaded plan that `accuracy` could not apply to."""
    for node in dag.semantic:
        if not nodes.has_cascade(node):
            names = dict.fromkeys(name for t in node.tasks for name in t.origin or (t.name,))
            why = _obstacle(node, dag) or "a classifier cannot learn from pictures"
            yield f"accuracy does not apply to {' and '.join(names)}, since {why}."


def saving(dag: Dag, costs: Estimator) -> str:
    """What `accuracy` could save, if that is much."""
    if dag.find_all(nodes.Estimate):
        return ""
    exact = costs.total(dag).likely
    likely = costs.total(cascaded(dag, costs.catalog, _OFFERED)).likely
    if _weight(likely) >= _WORTH_OFFERING * _weight(exact):
        return ""
    return (
        f"With --accuracy {_OFFERED} (in Python, accuracy={_OFFERED}), a classifier trained "
        f"during the run answers the rows that it is sure of. If that leaves {percent(UNLEARNT)} "
        f"of them, the plan needs about {likely}."
    )


def is_choice(output: Output) -> bool:
    return bool(options_of(output)) or output.schema.get("$comment") == UNKNOWN_LABELS


def _obstacle(node: nodes.Semantic, dag: Dag) -> str | None:
    if isinstance(node, nodes.JoinLLM):
        way = ". Give it using(precision=..., recall=...)" if node.kind.is_pairwise else ""
        return f"few pairs match, so saying no to all would be accurate{way}"
    if not isinstance(node, nodes.Map | nodes.Filter):
        return "it does not choose one label for each row"
    for task in node.tasks:
        if reason := _unfit(task):
            shared = f"they share requests, and for {task.name} " if len(node.tasks) > 1 else ""
            return shared + reason
    return "a limit stops it early, and a cascade reads every row" if node in dag.limits else None


def _shows_pictures(node: nodes.Semantic, catalog: Catalog) -> bool:
    inputs = [name for task in node.tasks for name in task.inputs]
    schema = catalog.inputs(node)[0]
    return any(map(holds_pictures, types_of(inputs, schema).values()))


def _unfit(task: Task) -> str | None:
    if len(task.outputs) > 1:
        return "there are several outputs, and a cascade decides one"
    if not is_choice(task.outputs[0]):
        return "the output is not a bool or a choice among labels"
    return "the answers are put to a vote" if task.votes else None


def _weight(usage: Usage) -> float:
    return usage.usd or usage.tokens
