"""Pick out, from all the turns, the statements that the answer came from."""

import ast
from collections.abc import Sequence, Set
from dataclasses import dataclass

import networkx

from rlmc.root.code.trees import FUNCTIONS, bound, first_line, mutated, parse, read

_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_LISTS_VARIABLES = {"globals", "locals", "vars", "dir", "FINAL_VAR"}
_ITERATORS = {"iter", "map", "filter", "finditer", "itertools"}


@dataclass(frozen=True)
class Slice:
    code: str
    needs: frozenset[str]
    """The names that it takes from outside, such as `P`."""
    gaps: tuple[str, ...]
    """Variables that it uses and that a statement which failed halfway may have changed."""
    first_reader: int
    """The earliest turn, from 0, of which a statement that reads the input was kept."""


def slice_turns(turns: Sequence[tuple[str, float]], tools: Set[str]) -> Slice:
    """Each turn is its code and the statement that it reached. When in doubt, one stays.

    The last turn gave the answer. If it ended early, its last statement called FINAL or the like.
    """
    statements = [
        (node, turn, number < reached)
        for turn, (code, reached) in enumerate(turns)
        for number, node in enumerate(parse(code).body, 1)
        if number <= reached
    ]
    nodes = [node for node, _, _ in statements]
    ending = None if statements[-1][2] else nodes[-1]
    everything = set[str]().union(*map(bound, nodes))

    def reads(node: ast.AST) -> set[str]:
        return read(node) | everything if read(node) & _LISTS_VARIABLES else _read_first(node)

    answer = parse(f"Final = [{', '.join(reads(ending))}]").body if ending else []
    acting = _acting([*nodes, *answer], tools) - {*filter(_is_fixed_caveat, nodes)}
    # A function reads its globals when it is called, so they may be set after it.
    late = set[str]().union(*(reads(each) for node in nodes for each in _definitions(node)))
    needed, gaps, kept = {"Final"}, set[str](), list[str]()
    first_reader = len(turns)
    for node, turn, finished in reversed(statements):
        changed = bound(node) | mutated(node)
        if not finished and node is not ending:
            gaps |= _half_changed(node, nodes) & needed - {"Final"}
        elif changed & (needed | late) or node in acting or node is ending:
            if isinstance(node, ast.Assign):
                needed -= set().union(*map(bound, node.targets))
            elif isinstance(node, _IMPORTS):
                needed -= bound(node)
            needed |= reads(node)
            first_reader = turn if read(node) & {"P", "context"} else first_reader
            kept.append(_text(node, turns[turn][0]))
    return Slice("\n".join(reversed(kept)), frozenset(needed), tuple(sorted(gaps)), first_reader)


def _read_first(node: ast.AST) -> set[str]:
    """The names that it may read before it has set them itself, as a loop sets its variable."""
    match node:
        case ast.For(target, items, body, orelse):
            inner = _read_first_in(body) - bound(target)
            return read(items) | read(target) | inner | _read_first_in(orelse)
        case ast.If(test, body, orelse) | ast.While(test, body, orelse):
            return read(test) | _read_first_in(body) | _read_first_in(orelse)
        case ast.FunctionDef(body=body):
            local = set[str]().union(*map(bound, body)) - _shared(node)
            header = [each for each in ast.iter_child_nodes(node) if each not in body]
            return (read(node) - local).union(*map(read, header))
    return read(node)


def _read_first_in(block: Sequence[ast.stmt]) -> set[str]:
    names, assigned = set[str](), set[str]()
    for node in block:
        names |= _read_first(node) - assigned
        if isinstance(node, ast.Assign):
            assigned = assigned.union(*map(bound, node.targets))
    return names


def _is_fixed_caveat(node: ast.stmt) -> bool:
    """One that no computation decides is about this input alone."""
    return read(node) == {"caveat"} and isinstance(node, ast.Expr)


def _half_changed(failed: ast.stmt, nodes: Sequence[ast.stmt]) -> set[str]:
    """The variables that a statement may have changed before it failed."""
    called = [node for node in nodes if _definitions(node) and bound(node) & read(failed)]
    changed = set[str]().union(*(mutated(node) | _shared(node) for node in (failed, *called)))
    return changed | bound(failed) if hasattr(failed, "body") else changed


def _acting(nodes: Sequence[ast.stmt], tools: Set[str]) -> set[ast.stmt]:
    """The statements that may change the answer under another name, or something outside."""
    outside, inside = {"random", "exec", "caveat", *tools}, {"next", "setattr", "heapq", "bisect"}
    lazy, growing = set(_ITERATORS), set[str]()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module in outside | inside:
            (outside if node.module in outside else inside).update(bound(node))
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
            lazy |= bound(node)
        match node:
            case ast.Assign(_, ast.GeneratorExp()):  # reading an iterator uses it up
                inside |= bound(node)
            case ast.Assign(_, ast.Call(maker)) if lazy & {*ast.unparse(maker).split(".")}:
                inside |= bound(node)
            case ast.Assign(_, ast.Call(maker)) if ast.unparse(maker).endswith("defaultdict"):
                growing |= bound(node)
    size = 0
    while size < (size := len(outside) + len(inside)):
        for node in nodes:
            if _definitions(node) or _passes_on(node):
                outside |= bound(node) if read(node) & outside else set()
                inside |= bound(node) if _changes(node, inside) else set()
            if isinstance(node, ast.ClassDef):
                methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
                outside |= {f".{each.name}" for each in methods if _uses(each) & outside}
                inside |= {f".{each.name}" for each in methods if _changes(each, inside)}
    related = _related(nodes)
    return {
        node
        for node in nodes
        if _uses(node) & outside
        or (read(node) & related and _changes(node, inside))
        or _looks_up(node, growing & related)
    }


def _related(nodes: Sequence[ast.stmt]) -> set[str]:
    """The variables that some chain of statements links with `Final`."""
    own = {"Final", "context"}.union(*(bound(n) for n in nodes if not isinstance(n, _IMPORTS)))
    own |= set().union(*map(_shared, nodes))
    links: networkx.Graph[str] = networkx.Graph()
    links.add_node("Final")
    for node in nodes:
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        networkx.add_path(links, (names | bound(node)) & own)
    return set(networkx.node_connected_component(links, "Final"))


def _definitions(node: ast.stmt) -> list[ast.AST]:
    """The functions and classes that it may keep for later. A sort key is used at once."""
    parts = list(ast.walk(node))
    keys = {each.value for each in parts if isinstance(each, ast.keyword) and each.arg == "key"}
    return [each for each in parts if isinstance(each, _DEFINITIONS) and each not in keys]


def _passes_on(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Name)


def _uses(node: ast.stmt) -> set[str]:
    """The names that it reads, and each attribute as `.name`."""
    attributes = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return read(node) | {f".{each.attr}" for each in attributes}


def _shared(node: ast.stmt) -> set[str]:
    declared = (each for each in ast.walk(node) if isinstance(each, ast.Global | ast.Nonlocal))
    return {name for each in declared for name in each.names}


def _changes(node: ast.stmt, changers: Set[str]) -> bool:
    return bool(_shared(node) or mutated(node) or _uses(node) & changers)


def _looks_up(node: ast.stmt, names: Set[str]) -> bool:
    """Looking a key up in a defaultdict adds it."""
    owners = (each.value for each in ast.walk(node) if isinstance(each, ast.Subscript))
    return any(isinstance(owner, ast.Name) and owner.id in names for owner in owners)


def _text(node: ast.stmt, code: str) -> str:
    """The statement as it was written, with the comments right above it."""
    lines = code.split("\n")
    start = first_line(node) - 1
    while start and lines[start - 1].startswith("#"):
        start -= 1
    return "\n".join([*lines[start : node.lineno - 1], ast.get_source_segment(code, node) or ""])
