"""What a plan would cost: each node's rows and cost, worked out from those of its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import singledispatch

from rlmc.ir.nodes import Node
from rlmc.ir.tasks import Task
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.planner import forecasts, pack_sizes, stand_ins
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.pricing import QUICK, Cost, Priced, Pricer, Recall
from rlmc.planner.profiles import Profile

Estimated = tuple[Profile, Cost]
"""A node's rows, and what it costs to make them from its inputs."""


@singledispatch
def estimate(node: Node, estimator: "Estimator", *inputs: Profile) -> Estimated:
    """The registry of costs, which `costs.py` fills."""
    raise NotImplementedError(f"{type(node).__name__} has no registered cost")


class Estimator:
    def __init__(
        self,
        catalog: Catalog,
        form: Callable[[Task], Form],
        recall: Recall | None = None,
        size: int = QUICK,
        findings: pack_sizes.Findings = lambda _: (),
    ) -> None:
        self.form, self.catalog, self.size = form, catalog, size
        self._pricer = Pricer(form, recall, findings)
        self._known: dict[Node, Estimated] = {}

    def ask(
        self, task: Task, items: Sequence[Parts], scale: Profile, symmetric: bool = False
    ) -> Priced:
        """A method, so that the report can override it to price a plain loop."""
        return self._pricer.ask(task, items, scale, symmetric)

    def profile(self, node: Node) -> Profile:
        return self._study(node)[0]

    def cost(self, node: Node, dag: Dag | None = None) -> Cost:
        """The node's own cost. In a plan, a limit above it may leave most of that unspent."""
        cost = self._study(node)[1]
        if dag and (estimates := forecasts.drawn_by(node, dag)):
            drawn = max(
                forecasts.share_drawn(each, self.catalog, self.profile(each.population))
                for each in estimates
            )
            return cost.scaled(drawn)
        if not (dag and cost.likely.calls and (limit := dag.limits.get(node))):
            return cost
        needed = 1.2 * limit.n / max(1, self.profile(limit.child).rows)
        share = min(1, max(needed, 8 / max(1, cost.asked))) if limit.n else 0
        return cost.scaled(share)

    def total(self, dag: Dag) -> Cost:
        return sum((self.cost(n, dag) for n in dag.semantic), Cost())

    def _study(self, node: Node) -> Estimated:
        if node not in self._known:
            inputs = [self.profile(child) for child in node.children]
            values = {
                query: stand_ins.value_of(query, self.catalog, self.profile(query))
                for query in node.subqueries
            }
            # Cache the schema first: once the node is bound, its subqueries' types are gone.
            self.catalog.schema(node)
            rows, cost = estimate(node.bound(values) if values else node, self, *inputs)
            most = Usage(*map(max, astuple(cost.likely), astuple(cost.most)))
            self._known[node] = rows, replace(cost, most=most)
        return self._known[node]
