"""Pick out, from all the turns, the statements that the answer came from."""

import ast
from collections.abc import Sequence, Set
from dataclasses import dataclass

from rlmc.root.code.trees import FUNCTIONS, bound, mutated, parse, read

_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)


@dataclass(frozen=True)
class Slice:
    code: str
    needs: frozenset[str]
    """The names that it takes from outside, such as `P`."""
    gaps: tuple[str, ...]
    """Variables that it uses and that a statement which failed halfway had changed."""


def slice_turns(turns: Sequence[tuple[str, float]], tools: Set[str]) -> Slice:
    """Each turn is its code and the line that it reached. When in doubt, a statement stays."""
    statements = [
        (node, code, (node.end_lineno or 0) < reached)
        for code, reached in turns
        if reached
        for node in parse(code).body
        if node.lineno <= reached
    ]
    opaque = {"next", "exec", "setattr", "random", "heapq", "bisect", *tools}
    for node, _, _ in statements:
        if any(isinstance(each, _DEFINITIONS) for each in ast.walk(node)) and _acts(node, opaque):
            opaque |= bound(node)
    needed, late, gaps = {"Final"}, set[str](), set[str]()
    kept: list[str] = []
    # A function reads its globals when it is called, so they may be set after it.
    for node, _, _ in statements:
        if isinstance(node, _DEFINITIONS) or isinstance(getattr(node, "value", 0), ast.Lambda):
            late |= read(node)
    for node, code, finished in reversed(statements):
        changed = bound(node) | mutated(node)
        if not finished:
            gaps |= changed & needed if isinstance(node, ast.For | ast.While) else set()
        elif changed & (needed | late) or (
            not isinstance(node, _DEFINITIONS) and _acts(node, opaque)
        ):
            if isinstance(node, ast.Assign | ast.Import | ast.ImportFrom):
                needed -= bound(node)
            needed |= read(node)
            kept.append(_text(node, code))
    return Slice("\n".join(reversed(kept)), frozenset(needed), tuple(sorted(gaps)))


def _acts(node: ast.stmt, opaque: Set[str]) -> bool:
    """Whether it may change a value under another name, or something outside the sandbox."""
    shares = any(isinstance(each, ast.Global | ast.Nonlocal) for each in ast.walk(node))
    return shares or bool(mutated(node) or read(node) & opaque)


def _text(node: ast.stmt, code: str) -> str:
    """The statement as it was written, with the comments right above it."""
    lines = code.split("\n")
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    start = first - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return "\n".join([*lines[start : node.lineno - 1], ast.get_source_segment(code, node) or ""])
