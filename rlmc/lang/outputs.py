"""Turn what a program returned into named roots, with a name for every semantic operator."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Semantic, transform, walk
from rlmc.ir.tasks import TYPED_KINDS
from rlmc.lang.query import Query


def outputs_of(returned: Any) -> dict[str, Node]:
    queries = returned if isinstance(returned, Mapping) else {"": returned}
    if not queries or not all(
        isinstance(name, str) and isinstance(query, Query) for name, query in queries.items()
    ):
        raise Refused(
            f"A program returns a query, such as P.lines(), or a dict of them: {returned!r:.100}"
        )
    return _name_operators({name: query._node for name, query in queries.items()})


def _name_operators(outputs: dict[str, Node]) -> dict[str, Node]:
    """An operator is named after its first output or its kind, which survives most edits."""
    taken: set[str] = set()
    for node in walk(*outputs.values()):
        if isinstance(node, Semantic) and node.task.name and not node.task.is_derived:
            if node.task.name in taken:
                raise Refused(f"{node.at}: Two operators are named {node.task.name!r}.")
            taken.add(node.task.name)

    def named(node: Node) -> Node:
        if not isinstance(node, Semantic):
            return node
        task = node.task
        stem = task.outputs[0].name if task.kind in TYPED_KINDS else task.kind
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        taken.add(name := task.name or next(name for name in names if name not in taken))
        return replace(node, tasks=(replace(task, name=name, origin=task.origin or (name,)),))

    return transform(outputs, named)
