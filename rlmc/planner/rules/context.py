"""What a rule may ask about the plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rlmc.ir import nodes
from rlmc.ir.nodes import Node
from rlmc.planner.catalog import Catalog
from rlmc.planner.dag import Dag
from rlmc.planner.estimates import Estimator

Rewritten = tuple[Node, str] | None
"""The new node, and a sentence that says what changed."""


@dataclass(frozen=True)
class Context:
    dag: Dag
    catalog: Catalog
    estimator: Estimator

    @cached_property
    def needed(self) -> dict[Node, set[str]]:
        return self.catalog.needed(self.dag)

    def is_fixed(self, node: Node) -> bool:
        """Whether its rows must not change: others read them, or a guarantee is about them."""
        return self.dag.is_shared(node) or nodes.has_cascade(node)


@dataclass(frozen=True)
class Rule:
    apply: Callable[[Node, Context], Rewritten]
    approximate: bool = False
    """Whether it can change an answer. The result then lists its sentence in `approximations`."""


def names(node: nodes.Semantic) -> str:
    return " and ".join(task.name for task in node.tasks)
