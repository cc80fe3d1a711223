"""Binds a program's nodes to its inputs and knows every node's schema."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from rlmc.errors import Refused, unknown
from rlmc.ir.columns import ANY_COLUMN, PLACE
from rlmc.ir.nodes import Constant, Node, Scan
from rlmc.ir.rows import Row, Schema
from rlmc.lang.locations import blame
from rlmc.planner.dag import Dag
from rlmc.sources.placed import with_places
from rlmc.sources.source import Source, Table


class Catalog:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self.wanted: Mapping[Node, set[str]] = {}
        """The columns that the program needs of each node, once that is known."""
        self.quoted: Collection[Node] = ()
        """The scans whose texts are given their places."""
        self._tables: dict[Scan, Table] = {}
        self._schemas: dict[Node, Schema] = {}

    def source(self, scan: Scan) -> Source:
        if scan.input in self._sources:
            return self._sources[scan.input]
        names = [name for name in self._sources if name]
        if not scan.input and len(names) == 1:
            return self._sources[names[0]]
        with blame(scan.at):
            if not scan.input:
                raise Refused(
                    f"The inputs have names. Pick one, as in P[{min(names, default='')!r}]."
                )
            advice = f'Give it as {scan.input}=PATH, or in Python as {{"{scan.input}": ...}}.'
            unnamed = f"There is no input {scan.input!r}, since none was given a name."
            raise Refused(f"{unknown('input', scan.input, names) if names else unnamed} {advice}")

    def table(self, scan: Scan) -> Table:
        scan = replace(scan, origins=()) if scan.origins else scan
        if scan not in self._tables:
            self._tables[scan] = getattr(self.source(scan), scan.view)(*scan.arguments)
        return self._tables[scan]

    def read(self, scan: Scan) -> Iterator[Row]:
        table, wanted = self.table(scan), self.wanted.get(scan)
        if not table.read_columns:
            return table.read()
        columns = [name for name in self.columns(scan) if wanted is None or name in wanted]
        if scan not in self.quoted or PLACE not in table.origins:
            return table.read_columns(columns)
        return (with_places(row, PLACE in columns) for row in table.read_columns([*columns, PLACE]))

    def schema(self, node: Node) -> Schema:
        if node not in self._schemas:
            if isinstance(node, Scan):
                table = self.table(node)
                origins = {name: table.origins[name] for name in node.origins}
                self._schemas[node] = {**(table.schema or {ANY_COLUMN: None}), **origins}
            else:
                inputs, typed = self.inputs(node), node
                kinds = [self.schema(query)["value"] for query in node.subqueries]
                if isinstance(node, Constant):
                    typed = replace(node, type=kinds[0])
                with blame(node.at):
                    self._schemas[node] = typed.schema(*inputs)
        return self._schemas[node]

    def inputs(self, node: Node) -> list[Schema]:
        return [self.schema(child) for child in node.children]

    def columns(self, node: Node) -> Schema:
        """The schema as users see it."""
        return {name: kind for name, kind in self.schema(node).items() if ANY_COLUMN not in name}

    def needed(self, dag: Dag) -> dict[Node, set[str]]:
        """For each node, the columns that something above it reads."""
        needed: dict[Node, set[str]] = {node: set() for node in dag.nodes}
        for root in [*dag.outputs.values(), *(q for n in dag.nodes for q in n.subqueries)]:
            needed[root] |= self.schema(root).keys()
        for node in reversed(dag.nodes):
            needs = node.needs(needed[node], *self.inputs(node))
            for child, columns in zip(node.children, needs, strict=True):
                needed[child] |= columns
        return needed
