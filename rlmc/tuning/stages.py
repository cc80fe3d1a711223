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
from rlmc.ir.nodes import Node, Outputs, Semantic
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.terms import condition
from rlmc.labels.targets import input_column, own_column
from rlmc.models.forms import Form
from rlmc.planner.catalog import Catalog
from rlmc.planner.plan import make_plan
from rlmc.planner.rules import RULES
from rlmc.tuning.labelled import LabelledSet

_TABLE = nodes.Scan("", "rows")
_RULES = {"drop_unused", "fuse"}  # those that change what a request says
_RUNNABLE = nodes.Computed | nodes.PerRow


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


def chains(outputs: Outputs, labelled: LabelledSet, form: Callable[[Task], Form]) -> list[Chain]:
    """Between them, they reach each labelled output. Each starts from the table's rows."""
    sources = bind([case.row for case in labelled.cases])
    catalog, found = Catalog(sources), list[Chain]()
    unreached = {(target.task.name, target.output.name) for target in labelled.targets}
    for node in reversed(list(nodes.walk(*outputs.values()))):
        wanted = {operator for operator, _ in unreached}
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
            top = _with_labelled_outputs(_on_table(node, catalog), wanted, catalog)
            plan = make_plan({"": top}, sources, form, RULES.keys() - _RULES)
            chain = [_stage(n, plan.catalog.inputs(n)[0]) for n in plan.dag.nodes[1:-1]]
        else:
            chain = [_model_stage(node, catalog.schema(_TABLE))]
        unreached -= {(t.name, output.name) for t in tasks_in([chain]) for output in t.outputs}
        found.append(chain)
    return found


def tasks_in(found: Sequence[Chain]) -> list[Task]:
    return [task for chain in found for s in chain if isinstance(s, ModelStage) for task in s.tasks]


def _on_table(node: nodes.PerRow, catalog: Catalog) -> Node:
    rows: Node = _TABLE
    for step in _leading_to(node):
        with contextlib.suppress(Refused):  # the table may hold this step's result instead
            catalog.schema(longer := step.with_children(_with_own_inputs(step, rows, catalog)))
            rows = longer
    _model_stage(node, catalog.schema(rows := _with_own_inputs(node, rows, catalog)))
    return node.with_children(rows)


def _with_own_inputs(step: Node, rows: Node, catalog: Catalog) -> Node:
    """The rows with the inputs that the table holds for this operator alone."""
    own = {name: own_column(task, name) for task in step.tasks for name in task.inputs}
    columns = tuple((name, Ref(c)) for name, c in own.items() if c in catalog.schema(_TABLE))
    return nodes.Derive(rows, columns) if columns else rows


def _leading_to(node: nodes.Unary) -> Iterator[Node]:
    """The steps that make columns for it, in order. A subquery cannot be run on the table."""
    for step in reversed(list(nodes.steps_below(node))):
        if isinstance(step, nodes.Projection):
            yield from (nodes.Derive(_TABLE, (column,), at=step.at) for column in step.columns)
        elif isinstance(step, _RUNNABLE) and step.writes and not step.subqueries:
            yield step


def _with_labelled_outputs(top: Node, wanted: set[str], catalog: Catalog) -> Node:
    """So that the planner drops the operators that no label depends on.

    An output that a later step drops or renames is left for a chain of its own.
    """
    schema = catalog.schema(top)
    tasks = [n.task for n in nodes.find_all(nodes.PerRow, top) if n.writes]
    names = dict.fromkeys(o.name for task in tasks if task.name in wanted for o in task.outputs)
    return nodes.Select(top, tuple((name, Ref(name)) for name in names if name in schema))


def _stage(node: Node, schema: Schema) -> ModelStage | Kernel:
    if isinstance(node, Semantic):
        return _model_stage(node, schema)
    assert isinstance(node, nodes.Computed)
    return node.kernel(schema)


def _model_stage(node: Semantic, schema: Schema) -> ModelStage:
    inputs, when = as_asked(node.tasks).inputs, node.task.when
    writes = node.writes if isinstance(node, nodes.PerRow) else ()
    try:
        readers = {n: resolve(input_column(node.task, n, schema), schema)[1] for n in inputs}
        is_sent = condition(when, schema, "when").evaluate if when else None
        return ModelStage(node.tasks, readers, is_sent, writes)
    except Refused as refusal:
        read = dict.fromkeys([*inputs, *sorted(paths(when) if when else ())])
        raise Refused(
            f"{node.task.name} reads {', '.join(read)}, which the labelled table must have "
            f"besides its labels. {refusal}"
        ) from None
