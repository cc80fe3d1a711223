"""Scans that carry their own data, so that any operator can combine queries over different data."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from rlmc.inputs import as_source
from rlmc.ir.nodes import Node, Outputs, Scan, transform
from rlmc.sources.source import Source


class Data:
    """What `rlmc.query` was given."""

    def __init__(self, value: Any) -> None:
        kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
        self.index: Any = None
        """The index of a pandas DataFrame or Series."""
        self.index_columns: list[str] = []
        """The index's named levels, which the query sees as columns."""
        if kinds & {("pandas", "DataFrame"), ("pandas", "Series")}:
            value = value.copy(deep=False)  # the user may add a column, or sort in place
            self.index, columns = value.index, getattr(value, "columns", ())
            self.index_columns = [n for n in value.index.names if n not in (None, *columns)]
        self.source = as_source(value)


class BoundScan(Scan):
    data: Data | None = None


def unbound(outputs: Outputs, given: Mapping[str, Source]) -> tuple[Outputs, dict[str, Source]]:
    """The same outputs over plain scans, and the given inputs with the bound data added."""
    sources, names = dict(given), dict[Data, str]()

    def plain(node: Node) -> Node:
        if not (isinstance(node, BoundScan) and node.data):
            return node
        if node.data not in names:
            free = (f"data{number}" for number in count(len(sources) + 1))
            names[node.data] = next(n for n in free if n not in sources) if sources else ""
            sources[names[node.data]] = node.data.source
        return Scan(names[node.data], node.view, node.arguments, at=node.at)

    return transform(outputs, plain), sources
