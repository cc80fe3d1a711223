"""Cut a program's plan down to a sample of the rows that reach its maps, filters and joins.

It starts from the optimized plan, so that it asks just what a run asks, and shares its answers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.expressions import Ref
from rlmc.ir.nodes import Node, Semantic
from rlmc.ir.rows import Kernel, Schema
from rlmc.notices import notice
from rlmc.planner.catalog import Catalog
from rlmc.planner.estimates import Estimator
from rlmc.planner.plan import Plan

ROW = "_review_row"
"""Which sampled row this is. Through it, several operators' answers meet on one line."""


class Numbered(nodes.Computed):
    name, writes, expressions = "number", (ROW,), ()
    adds_rows, drops_rows = False, False

    def schema(self, *inputs: Schema) -> Schema:
        return {**inputs[0], ROW: Any}

    def shown(self) -> Iterable[object]:
        return ()

    def kernel(self, schema: Schema) -> Kernel:
        numbers = count()
        return lambda row: (row | {ROW: (self.key, next(numbers))},)


@dataclass
class SampledPlan:
    """A plan's operators, each on a sample of its rows."""

    reviewed: list[Semantic] = field(default_factory=list)
    samples: dict[Node, Node] = field(default_factory=dict)
    """For each node whose rows are numbered, the node that numbered them."""


def sampled(plan: Plan, costs: Estimator, rows: int) -> SampledPlan:
    found, changed = SampledPlan(), dict[Node, Node]()
    needs_all: dict[Node, Node] = {}
    """The nodes that a sample cannot feed, each with the step that is the reason."""

    def numbered(child: Node, size: int) -> Node:
        start = Numbered(nodes.Sample(child, size))
        found.samples[start] = start
        return start

    for old in plan.dag.nodes:
        reasons = [needs_all[child] for child in old.children if child in needs_all]
        reasons += [old for query in old.subqueries if nodes.asks_model(query)]
        if reasons or not _works_on_a_sample(old):
            needs_all[old] = reasons[0] if reasons else old
            continue
        children = [changed[child] for child in old.children]
        new = old
        if isinstance(new, Semantic):
            new = replace(new, tasks=tuple(replace(task, cascade=None) for task in new.tasks))
        if isinstance(old, nodes.JoinLLM):
            # A left row gives a match and a non-match, if it has more than one right row to try.
            has_several = costs.cost(old).asked >= 2 * costs.profile(old.left).rows
            children[0] = numbered(children[0], -(-rows // 2) if has_several else rows)
        elif isinstance(old, nodes.PerRow) and children[0] not in found.samples:
            is_last = not any(old in nodes.walk(n) for n in plan.semantic if n != old)
            if old.task.when and is_last:  # the other rows would take up the sample
                children[0] = nodes.Where(children[0], old.task.when)
            children[0] = numbered(children[0], rows)
        new = new.with_children(*children)
        if new.keeps_rows and children[0] in found.samples:
            if isinstance(new, nodes.Select):
                new = replace(new, columns=(*new.columns, (ROW, Ref(ROW))))
            if isinstance(new, nodes.Distinct) and not new.columns:
                new = replace(new, columns=tuple(plan.catalog.schema(old)))
            found.samples[new] = found.samples[children[0]]
        changed[old] = new
        if isinstance(new, Semantic):  # a left join keeps the rows that match nothing
            found.reviewed.append(replace(new, how="left") if type(new) is nodes.JoinLLM else new)
    _account_for(plan, found, needs_all)
    return found


def unnumbered(node: Node, catalog: Catalog) -> Node:
    """For the run's record, which shows the first rows of each output."""
    names = [name for name in catalog.columns(node) if not name.endswith(ROW)]
    return nodes.Select(node, tuple((name, Ref(name)) for name in names))


def _works_on_a_sample(node: Node) -> bool:
    """Whether its rows are real ones, when the models below it have been shown only a sample."""
    if node.tasks:
        can_be_sampled = isinstance(node, nodes.PerRow | nodes.JoinLLM)
        return can_be_sampled and node.is_overridable and not any(t.is_derived for t in node.tasks)
    passes_rows_on = nodes.RowWise | nodes.Selection | nodes.Pairing | nodes.Union
    return isinstance(node, passes_rows_on) or not nodes.asks_model(node)


def _account_for(plan: Plan, found: SampledPlan, needs_all: dict[Node, Node]) -> None:
    """Say what the sheet leaves out, and where it may differ from a run."""
    left_out = []
    for node in plan.semantic:
        names = ", ".join(dict.fromkeys(name for task in node.tasks for name in task.origin))
        if (step := needs_all.get(node)) is node and node.subqueries:
            left_out.append(f"{names} waits for a value that needs every row's answer")
        elif step is node and node.name == "cluster_llm":
            left_out.append(
                f"{names} finds its own labels. To check them, give the themes that it found to "
                "map_llm, as theme=rlmc.Labels({theme: meaning, ...}), and review that"
            )
        elif step is node:
            left_out.append(f"{names} is not a map_llm, filter_llm or join_llm")
        elif step:
            left_out.append(f"{names} comes after {step.name}, which needs every row's answer")
        elif nodes.has_cascade(node):
            notice(f"The sheet has the main model's answers for {names}, and not the cascade's.")
        if isinstance(node, nodes.JoinLLM) and not step and nodes.asks_model(node.right):
            notice(f"{names} sees only a sample of its right side, since a model works on that.")
    reasons = "; ".join(dict.fromkeys(left_out))
    if not found.reviewed:
        raise Refused(f"There is nothing to review: {reasons or 'the program asks no model'}.")
    if reasons:
        notice(f"Left out of the sheet: {reasons}.")
