"""Small tools for reading and building syntax trees."""

import ast
import copy
from collections.abc import Iterator
from typing import Any

from rlmc.errors import Refused
from rlmc.lang.syntax import parse_expression, parse_module

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_MUTATORS = {
    *("append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "add", "discard"),
    *("update", "setdefault", "popitem", "subtract", "appendleft", "popleft", "extendleft"),
    *("rotate", "difference_update", "intersection_update", "symmetric_difference_update"),
}


def parse(code: str) -> ast.Module:
    try:
        return parse_module(code)
    except SyntaxError as error:
        line = f"Line {error.lineno}: {(error.text or '').strip():.200}\n" if error.lineno else ""
        raise Refused(f"{line}SyntaxError: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise Refused("SyntaxError: the code is malformed or nested too deeply") from None


def fill(template: str, **parts: Any) -> Any:
    """The expression `template`, with a tree or a constant in place of each named part."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.AST:
            part = parts.get(node.id, node)
            return copy.copy(part) if isinstance(part, ast.AST) else ast.Constant(part)

    return Filler().visit(parse_expression(template))


def first_line(node: ast.stmt) -> int:
    """A definition starts at its first decorator."""
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """Walk a tree, but not the insides of the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield from in_scope(child)


def read(node: ast.AST) -> set[str]:
    """The names that it takes from outside. A comprehension's variables are its own."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    match node:
        case ast.Call(ast.Name("FINAL_VAR"), [ast.Constant(str(name))]) if name.isidentifier():
            return {name}
    names = set().union(*map(read, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    if isinstance(node, COMPREHENSIONS):
        own = set().union(*(_stored(each.target) for each in node.generators))
        return names - own | read(node.generators[0].iter)
    if isinstance(node, FUNCTIONS):
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        return names - own | read(node.args)
    return names


def bound(node: ast.AST) -> set[str]:
    """The names that it assigns, defines, imports or deletes in its own scope."""
    if isinstance(node, ast.Name):
        return _stored(node)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Lambda):
        return set()
    children = [*ast.iter_child_nodes(node)]
    if isinstance(node, ast.comprehension):
        children.remove(node.target)
    named = getattr(node, "name", None)  # `except ... as name`, or a pattern's capture
    return set().union(*map(bound, children), [named] if isinstance(named, str) else [])


def mutated(node: ast.AST) -> set[str]:
    """The names whose values it visibly changes in place."""
    owners: list[ast.expr] = []
    for each in ast.walk(node):
        match each:
            case ast.Call(ast.Attribute(owner, name)) if name in _MUTATORS:
                owners.append(owner)
            case ast.Subscript(owner, ctx=ast.Store() | ast.Del()) | ast.AugAssign(owner):
                owners.append(owner)
            case ast.Attribute(owner, ctx=ast.Store()):
                owners.append(owner)
    return set(filter(None, map(_base, owners)))


def _base(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _stored(target: ast.AST) -> set[str]:
    names = (node for node in ast.walk(target) if isinstance(node, ast.Name))
    return {name.id for name in names if not isinstance(name.ctx, ast.Load)}
