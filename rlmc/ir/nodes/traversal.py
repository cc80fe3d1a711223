"""Walk a plan's nodes, search them and rebuild them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeVar

from rlmc.ir.nodes.base import Node, Unary
from rlmc.ir.subqueries import Subquery

AnyNode = TypeVar("AnyNode", bound=Node)

Outputs = Mapping[str, Node]
"""A program's results by name. A program with one result names it ""."""


def has_cascade(*nodes: Node) -> bool:
    """A cascade's guarantee is about the rows that reach it, so no rule may change those."""
    return any(task.cascade for node in nodes for task in node.tasks)


def asks_model(*roots: Node, subqueries: bool = True) -> bool:
    """Whether a model is asked anywhere in these plans."""
    return any(node.tasks for node in walk(*roots, subqueries=subqueries))


def find_all(kind: type[AnyNode], *roots: Node) -> list[AnyNode]:
    """The nodes of one kind in these plans, in the order of `walk`."""
    return [node for node in walk(*roots) if isinstance(node, kind)]


def steps_below(node: Unary) -> Iterator[Unary]:
    """The steps that lead to a node, nearest first, as far as they keep rows."""
    while isinstance(below := node.child, Unary) and below.keeps_rows:
        yield (node := below)


def walk(*roots: Node, subqueries: bool = True) -> Iterator[Node]:
    """Each distinct node once, after all that it depends on."""
    seen: set[Node] = set()

    def visit(node: Node) -> Iterator[Node]:
        if node not in seen:
            seen.add(node)
            for child in node.dependencies if subqueries else node.children:
                yield from visit(child)
            yield node

    for root in roots:
        yield from visit(root)


def transform(
    outputs: Outputs,
    change: Callable[[Node], Node],
    enters: Callable[[Node], bool] = lambda subquery: True,
) -> dict[str, Node]:
    """Rebuild every node, inputs first. What was shared stays shared."""

    @cache
    def rebuilt(node: Node) -> Node:
        new = node.with_children(*map(rebuilt, node.children))
        return change(new.substituted(entered) if node.subqueries else new)

    def entered(each: Subquery) -> Subquery:
        return Subquery(rebuilt(each.query)) if enters(each.query) else each

    return {name: rebuilt(root) for name, root in outputs.items()}
