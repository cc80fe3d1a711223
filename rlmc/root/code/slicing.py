"""Pick out, from all the turns, the statements that the answer came from."""

import ast
from collections.abc import Sequence, Set
from dataclasses import dataclass

import networkx

from rlmc.root.code.trees import FUNCTIONS, bound, mutated, parse, read

_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True)
class Slice:
    code: str
    needs: frozenset[str]
    """The names that it takes from outside, such as `P`."""
    gaps: tuple[str, ...]
    """Variables that it uses and that a statement which failed halfway may have changed."""


def slice_turns(turns: Sequence[tuple[str, float]], tools: Set[str]) -> Slice:
    """Each turn is its code and the line that it reached. When in doubt, a statement stays."""
    statements = [
        (node, code, (node.end_lineno or 0) < reached)
        for code, reached in turns
        if reached
        for node in parse(code).body
        if node.lineno <= reached
    ]
    nodes = [node for node, _, _ in statements]
    acting = _acting(nodes, tools)
    # A function reads its globals when it is called, so they may be set after it.
    late = set[str]().union(*(read(node) for node in nodes if _defines(node)))
    needed, gaps, kept = {"Final"}, set[str](), list[str]()
    for node, code, finished in reversed(statements):
        changed = bound(node) | mutated(node)
        if not finished:
            gaps |= changed & needed if hasattr(node, "body") else set()
        elif changed & (needed | late) or node in acting:
            if isinstance(node, (ast.Assign, *_IMPORTS)):
                needed -= bound(node)
            needed |= read(node)
            kept.append(_text(node, code))
    return Slice("\n".join(reversed(kept)), frozenset(needed), tuple(sorted(gaps)))


def _acting(nodes: Sequence[ast.stmt], tools: Set[str]) -> set[ast.stmt]:
    """The statements that may change the answer under another name, or something outside."""
    outside, inside = {"random", "exec", *tools}, {"next", "setattr", "heapq", "bisect"}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module in outside | inside:
            (outside if node.module in outside else inside).update(bound(node))
    for node in filter(_defines, [*nodes, *nodes]):  # twice, for one that calls a later one
        outside |= bound(node) if read(node) & outside else set()
        inside |= bound(node) if _changes(node, inside) else set()
    related = _related(nodes)
    return {
        node
        for node in nodes
        if read(node) & outside or (read(node) & related and _changes(node, inside))
    }


def _related(nodes: Sequence[ast.stmt]) -> set[str]:
    """The variables that some chain of statements links with `Final`."""
    own = {"Final", "context"}.union(*(bound(n) for n in nodes if not isinstance(n, _IMPORTS)))
    links: networkx.Graph[str] = networkx.Graph()
    links.add_node("Final")
    for node in nodes:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        networkx.add_path(links, (names | bound(node)) & own)
    return set(networkx.node_connected_component(links, "Final"))


def _defines(node: ast.stmt) -> bool:
    return isinstance(node, _DEFINITIONS) or isinstance(getattr(node, "value", None), ast.Lambda)


def _changes(node: ast.stmt, changers: Set[str]) -> bool:
    shares = any(isinstance(each, ast.Global | ast.Nonlocal) for each in ast.walk(node))
    return shares or bool(mutated(node) or read(node) & changers)


def _text(node: ast.stmt, code: str) -> str:
    """The statement as it was written, with the comments right above it."""
    lines = code.split("\n")
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    start = first - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return "\n".join([*lines[start : node.lineno - 1], ast.get_source_segment(code, node) or ""])
