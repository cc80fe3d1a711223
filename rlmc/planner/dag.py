"""A program as a graph. Equal nodes are one vertex, so shared subplans run once."""

from functools import cached_property

import networkx as nx

from rlmc.ir import nodes
from rlmc.ir.nodes import AnyNode, Node, Outputs


class Dag:
    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.nodes = list(nodes.walk(*outputs.values()))
        self.graph: nx.MultiDiGraph[Node] = nx.MultiDiGraph()
        self.graph.add_nodes_from(self.nodes)
        for node in self.nodes:
            for position, child in enumerate(node.dependencies):
                self.graph.add_edge(child, node, position)

    def find_all(self, kind: type[AnyNode]) -> list[AnyNode]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @property
    def semantic(self) -> list[nodes.Semantic]:
        return [node for node in self.nodes if isinstance(node, nodes.Semantic)]

    def readers(self, node: Node) -> int:
        return self.graph.out_degree(node) + list(self.outputs.values()).count(node)

    def is_shared(self, node: Node) -> bool:
        return self.readers(node) > 1

    def replacing(self, old: Node, new: Node) -> "Dag":
        return Dag(nodes.transform(self.outputs, lambda node: new if node == old else node))

    @cached_property
    def depths(self) -> dict[Node, int]:
        stages = enumerate(nx.topological_generations(self.graph))
        return {node: depth for depth, stage in stages for node in stage}

    @cached_property
    def limits(self) -> dict[Node, nodes.Limit]:
        """The nodes that may stop early because only limits read them, each with such a limit."""
        found: dict[Node, nodes.Limit] = {}

        def limit_behind(reader: Node, position: int) -> nodes.Limit | None:
            if isinstance(reader, nodes.Limit):
                return reader
            return found.get(reader) if reader.streams(position) else None

        for node in reversed(self.nodes):
            reads_all = isinstance(node, nodes.Semantic) and not node.stops_early
            if reads_all or nodes.has_cascade(node):
                continue  # it decides all of its rows together
            edges = self.graph.out_edges(node, keys=True)
            limits = [limit_behind(reader, position) for _, reader, position in edges]
            if limits and all(limits) and node not in self.outputs.values():
                found[node] = max(filter(None, limits), key=lambda limit: limit.n)
        return found
