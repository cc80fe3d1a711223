"""The part of a program that leads from a labelled row to the labelled outputs.

Every row must get an answer, so whatever drops, orders or groups rows is left out. Whatever makes
an operator's inputs stays in, if the table has the columns that it needs.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.inputs import bind
from rlmc.ir import nodes
from rlmc.ir.columns import resolve
from rlmc.ir.expressions import Ref, paths
from rlmc.ir.nodes import Node, Outputs, Semantic, walk
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.terms import condition
from rlmc.labels.targets import own_column
from rlmc.models.forms import Form
from rlmc.planner.catalog import Catalog
from rlmc.planner.plan import make_plan
from rlmc.planner.rules import RULES
from rlmc.tuning.labels import Labelled

_TABLE = nodes.Scan("", "rows")
_RULES = {"drop_unused", "fuse"}  # those that change what a request says


@dataclass(frozen=True)
class ModelStage:
    tasks: Sequence[Task]
    """Several if they share requests."""
    readers: dict[str, Callable[[Row], object]]
    """How to read each input from a row."""
    is_sent: Callable[[Row], object] | None
    """The test of `using(when=...)`."""
    writes: Collection[str]
    """The columns that it adds to a row, for later stages to read."""


Chain = list[ModelStage | Kernel]


def chains(outputs: Outputs, labelled: Labelled, form: Callable[[Task], Form]) -> list[Chain]:
    """Between them, they reach each labelled operator. Each starts from the table's rows."""
    sources = bind([case.row for case in labelled.cases])
    catalog, found = Catalog(sources), list[Chain]()
    wanted = {target.task.name for target in labelled.targets}
    for node in reversed(list(walk(*outputs.values()))):
        if not (isinstance(node, Semantic) and node.task.name in wanted):
            continue
        if isinstance(node, nodes.Themes):
            raise Refused(
                f"{node.at}: {node.task.name} names its own themes, so no labels can be matched "
                "to them. To score or tune the labelling, use map_llm with Labels([...])."
            )
        if node.subqueries:
            raise Refused(
                f"{node.at}: {node.task.name} takes its labels from a query, which a labelled "
                "table cannot run. To score or tune it, give them as Labels([...])."
            )
        if isinstance(node, nodes.PerRow):
            top = _with_labelled_outputs(_on_table(node, catalog), wanted)
            plan = make_plan({"": top}, sources, form, RULES.keys() - _RULES)
            chain = [_stage(n, plan.catalog.inputs(n)[0]) for n in plan.dag.nodes[1:-1]]
        else:
            chain = [_model_stage(node, catalog.schema(_TABLE))]
        wanted -= {task.name for task in tasks_in([chain])}
        found.append(chain)
    return found


def tasks_in(found: Sequence[Chain]) -> list[Task]:
    return [task for chain in found for s in chain if isinstance(s, ModelStage) for task in s.tasks]


def _on_table(node: nodes.PerRow, catalog: Catalog) -> Node:
    rows: Node = _TABLE
    for step in _leading_to(node):
        with contextlib.suppress(Refused):  # the table may hold this step's result instead
            catalog.schema(longer := step.with_children(_fed(step, rows, catalog)))
            rows = longer
    _model_stage(node, catalog.schema(rows := _fed(node, rows, catalog)))
    return node.with_children(rows)


def _fed(step: Node, rows: Node, catalog: Catalog) -> Node:
    """The rows with the inputs that the table holds for this operator alone."""
    tasks = step.tasks if isinstance(step, Semantic) else ()
    own = {name: own_column(task, name) for task in tasks for name in task.inputs}
    columns = tuple((name, Ref(c)) for name, c in own.items() if c in catalog.schema(_TABLE))
    return nodes.Derive(rows, columns) if columns else rows


def _leading_to(node: nodes.Unary) -> Iterator[Node]:
    below = node.child
    if not isinstance(below, nodes.RowWise | nodes.Selection) or below.adds_rows:
        return
    yield from _leading_to(below)
    if isinstance(below, nodes.Projection):
        yield from (nodes.Derive(_TABLE, (column,), at=below.at) for column in below.columns)
    elif below.writes and not below.subqueries:  # whose inputs are not in the table
        yield below


def _with_labelled_outputs(top: Node, wanted: set[str]) -> Node:
    """So that the planner drops the operators that no label depends on."""
    tasks = [
        n.task
        for n in walk(top)
        if isinstance(n, nodes.Map | nodes.Extract) and n.task.name in wanted
    ]
    names = dict.fromkeys(output.name for task in tasks for output in task.outputs)
    return nodes.Select(top, tuple((name, Ref(name)) for name in names))


def _stage(node: Node, schema: Schema) -> ModelStage | Kernel:
    if isinstance(node, Semantic):
        return _model_stage(node, schema)
    assert isinstance(node, nodes.Computed)
    return node.kernel(schema)


def _model_stage(node: Semantic, schema: Schema) -> ModelStage:
    inputs, when = as_asked(node.tasks).inputs, node.task.when
    writes = node.writes if isinstance(node, nodes.PerRow) else ()

    def column(name: str) -> str:
        return own if (own := own_column(node.task, name)) in schema else name

    try:
        readers = {name: resolve(column(name), schema)[1] for name in inputs}
        is_sent = condition(when, schema, "when").evaluate if when else None
        return ModelStage(node.tasks, readers, is_sent, writes)
    except Refused as refusal:
        read = dict.fromkeys([*inputs, *sorted(paths(when) if when else ())])
        raise Refused(
            f"{node.task.name} reads {', '.join(read)}, which the labelled table must have "
            f"besides its labels. {refusal}"
        ) from None
