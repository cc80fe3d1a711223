"""What the options `sample` and `within` do to a plan."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rlmc.errors import Refused
from rlmc.ir import nodes
from rlmc.ir.aggregates import EVERY_ROW
from rlmc.ir.expressions import Call, Const, Expr, Ref, paths
from rlmc.ir.nodes import Node, Outputs
from rlmc.lang.locations import blame
from rlmc.models.usage import Usage
from rlmc.planner import ranges
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator
from rlmc.statistics.looks import whole_steps

_SPENT = 0.9  # of a budget, by the look that is meant to be the last
_UNFORESEEN = 1000  # rows, when only a cap on seconds limits them


@dataclass(frozen=True)
class Sampling:
    """A run's options that have to do with chance."""

    within: Any = None
    confidence: float = 0.95
    sample: int | None = None
    seed: int = 0
    left: Callable[[str], float] = lambda unit: math.inf
    """What the budget has left."""
    accuracy: float | None = None

    def __post_init__(self) -> None:
        if self.within and self.sample:
            raise Refused("An interval from a trial would not be about the input. Drop sample.")
        if self.within and self.accuracy:
            raise Refused("An interval cannot allow for a cascade's mistakes. Drop accuracy.")


def on_trial(outputs: Outputs, rows: int | None) -> Outputs:
    """The same program on a few rows of each input.

    Labels, a value, and the side in which a join finds no partner are read whole, if they are free.
    """
    if not rows:
        return outputs
    whole: dict[Node, Node] = {}
    """For each new node, the same with no input sampled."""

    def sampled(node: Node) -> Node:
        new = node
        if isinstance(node, nodes.Scan):
            new = nodes.Sample(node, rows, at=node.at)
        elif not node.claims_absence(0):  # an outer join would give every row of a whole side
            children = [
                whole[child] if node.claims_absence(at) and _is_free(child) else child
                for at, child in enumerate(node.children)
            ]
            new = node.with_children(*children)
        whole[new] = node.with_children(*map(whole.__getitem__, node.children))
        return new

    return nodes.transform(outputs, sampled, enters=nodes.asks_model)


def _is_free(root: Node) -> bool:
    """A Python function may call a model too."""
    return not any(node.tasks or node.is_opaque for node in nodes.walk(root))


def estimated(dag: Dag, catalog: Catalog, costs: Estimator, sampling: Sampling) -> Dag:
    """The plan with an estimate for each aggregate of a model's answers.

    This comes after the rules, so no rule can move a step in or out of the sampled part.
    """
    if not (sampling.within and _asks(*dag.nodes)):
        return dag

    def change(node: Node) -> Node:
        if type(node) is not nodes.Aggregate or not _asks(node):
            return node
        below = nodes.find_all(nodes.Estimate, node)
        with blame(node.at):
            if any(estimate.by for estimate in below):
                raise Refused(
                    "A sample can miss groups, so a count or another aggregate of its groups "
                    "cannot be estimated. End the program at the groups, or drop within."
                )
            return node if below else _estimate(node, catalog, costs, sampling)

    outputs = dag.outputs
    for step in _shares_as_means, change:  # no interval could allow for an inexact subquery
        outputs = nodes.transform(outputs, step, enters=lambda subquery: False)
    if not nodes.find_all(nodes.Estimate, *outputs.values()):
        raise Refused(
            "within estimates a count, share, sum or mean of a model's answers, and this program "
            "has none. End it with .count() or .agg(...), or try it on a few rows with sample."
        )
    return Dag(outputs)


def offer(dag: Dag, catalog: Catalog, costs: Estimator) -> str:
    """What to tell someone whose exact plan is too dear, if an estimate would serve."""
    if not dag.find_all(nodes.Estimate):
        with contextlib.suppress(Refused):
            estimated(dag, catalog, costs, Sampling(within=0.01))
            return (
                " Or estimate it from a sample: --within 0.01 (in Python, within=0.01), or "
                "--within budget for the least error that the budget allows."
            )
    return ""


def _estimate(
    node: nodes.Aggregate, catalog: Catalog, costs: Estimator, sampling: Sampling
) -> nodes.Estimate:
    for _, fold, expr in node.folds:
        if fold not in ("count", "sum", "mean"):
            raise Refused(f"{fold}({expr}) cannot be estimated. Only count, sum and mean can.")
    if not node.folds:
        raise Refused('There is nothing to estimate. Add an aggregate, such as n="count()".')
    if nodes.has_cascade(*nodes.walk(node)):
        raise Refused("An interval cannot allow for a cascade's mistakes. Use one or the other.")
    steps = _steps(node)
    within = None if sampling.within == "budget" else sampling.within
    affordable = _affordable(steps, costs, sampling.left)
    if affordable is None and not within and sampling.left("seconds") < math.inf:
        affordable = _UNFORESEEN
    estimate = nodes.Estimate(
        node.child,
        node.by,
        node.folds,
        len(steps),
        within,
        sampling.confidence,
        affordable,
        at=node.at,
    )
    rows = costs.profile(estimate.population).sample
    read = ranges.widened({}, rows, catalog.schema(estimate.population))
    for measure in ranges.measures(estimate, catalog, read):
        if measure.binary and within and within >= 1:
            raise Refused(
                f"For a count or a share, within is a share of the rows, such as 0.01, so "
                f"{within:g} would allow any answer."
            )
    return estimate


def _steps(node: nodes.Aggregate) -> list[Node]:
    """The operators that each drawn row goes through, from the last down to the first model's."""
    steps, below = list[Node](), node.child
    while isinstance(below, nodes.RowWise) and not below.adds_rows and _asks(below):
        steps.append(below)
        below = below.child
    if _asks(below):
        raise Refused(
            f"This cannot be estimated, because {below.label} does not give at most one "
            "row for each row, from that row alone. Only map_llm, filter_llm, where, derive, "
            "select and parse can come between the first model and the aggregate."
        )
    return steps


def _affordable(steps: list[Node], costs: Estimator, left: Callable[[str], float]) -> int | None:
    """How many rows the budget pays for, if that is not all. The cache is not consulted."""
    cost = sum((costs.cost(step).likely for step in steps), Usage())
    spent = {unit: getattr(cost, unit) for unit in ("usd", "calls", "tokens")}
    share = min((left(unit) / spent[unit] for unit in spent if spent[unit]), default=1)
    rows = costs.profile(steps[-1].children[0]).rows
    return whole_steps(_SPENT * share * rows) if share < 1 else None


def _shares_as_means(node: Node) -> Node:
    """`sum(x) / count()` is a mean, and only as one does it get an interval of its own."""
    if not (isinstance(node, nodes.Select) and type(node.child) is nodes.Aggregate and _asks(node)):
        return node
    folds = {name: (fold, expr) for name, fold, expr in node.child.folds}

    def as_mean(expr: Expr, name: str | None = None) -> Expr:
        match expr:
            case Call("/", (Ref(top), Ref(bottom))) if folds.get(bottom) == ("count", EVERY_ROW):
                if top in folds and folds[top][0] == "sum":
                    name = name if name and name not in taken else f"_share{len(folds)}"
                    folds[name] = "mean", Call("coalesce", (folds[top][1], Const(False)))
                    return Ref(name)
            case Call():
                return expr.mapped(as_mean)
        return expr

    taken = {*folds, *node.child.by}
    columns = tuple((name, as_mean(expr, name)) for name, expr in node.columns)
    if columns == node.columns:
        return node
    read = paths(*dict(columns).values())
    kept = tuple((name, *fold) for name, fold in folds.items() if name in read)
    return replace(node, child=replace(node.child, folds=kept), columns=columns)


def _asks(*roots: Node) -> bool:
    return nodes.asks_model(*roots, subqueries=False)
