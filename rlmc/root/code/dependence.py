"""Guess whether a loop's prompts can be known ahead. A wrong guess costs money, never an answer."""

import ast
from collections.abc import Iterator, Set

from rlmc.root.code.trees import bound, in_scope, mutated, read


def find_askers(tree: ast.Module, known: Set[str]) -> frozenset[str]:
    """`known`, and the names of the functions in `tree` that lead to a call of one of them."""
    found = set(known)
    while True:
        before = len(found)
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name) if asks(node, found):
                    found.add(name)
                case ast.Assign([ast.Name(name)], ast.Lambda() | ast.Name()) if asks(node, found):
                    found.add(name)
        if len(found) == before:
            return frozenset(found)


def asks(node: ast.AST, askers: Set[str]) -> bool:
    return any(_name(each) in askers for each in ast.walk(node))


def is_independent(loop: ast.For, askers: Set[str]) -> bool:
    """Whether each prompt is the same even if earlier iterations are cut short at their calls."""
    if any(isinstance(node, ast.Return) for node in in_scope(loop)) or _breaks(loop.body):
        return False
    steps = list(_steps(loop.body, ()))
    first = next((at for at, (step, _) in enumerate(steps) if asks(step, askers)), len(steps))
    stale = set().union(*(bound(step) | mutated(step) for step, _ in steps[first:]))
    # Storing into a slot, as in `rows[i] = ...`, leaves the items to come as they were.
    changes = (step.value if isinstance(step, ast.Assign) else step for step, _ in steps)
    if set().union(*map(mutated, changes)) & stale & read(loop.iter):
        return False
    stale -= bound(loop.target)
    for step, guards in steps:
        guarded = any(_tested(guard) & stale for guard in guards)
        if isinstance(step, ast.Continue) and guarded:
            return False
        if asks(step, askers) and (guarded or _prompted(step, askers) & stale):
            return False
        if guarded or read(step) & stale:
            stale |= bound(step) | mutated(step)
        else:
            stale -= bound(step)
    return True


def _name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", None)


def _breaks(body: list[ast.stmt]) -> bool:
    def breaks(node: ast.AST) -> bool:
        if isinstance(node, ast.For | ast.While):
            return _breaks(node.orelse)
        return isinstance(node, ast.Break) or any(map(breaks, ast.iter_child_nodes(node)))

    return any(map(breaks, body))


def _steps(
    body: list[ast.stmt], guards: tuple[ast.expr, ...]
) -> Iterator[tuple[ast.AST, tuple[ast.expr, ...]]]:
    """The simple statements in order, each with the conditions under which it runs."""
    for node in body:
        match node:
            case ast.If(test) | ast.While(test):
                yield test, guards
                yield from _steps(node.body + node.orelse, (*guards, test))
            case ast.For(target, items):
                yield ast.Assign([target], items), guards
                yield from _steps(node.body + node.orelse, (*guards, items))
            case ast.Try():
                handlers = [each for handler in node.handlers for each in handler.body]
                yield from _steps(node.body + handlers + node.orelse + node.finalbody, guards)
            case _:
                yield node, guards


def _tested(guard: ast.expr) -> set[str]:
    """`if key not in seen` only spares a repeated prompt, which is free anyway."""
    match guard:
        case ast.Compare(key, [ast.In() | ast.NotIn()], [ast.Name()]):
            return read(key)
        case ast.BoolOp(_, parts):
            return set().union(*map(_tested, parts))
    return read(guard)


def _prompted(step: ast.AST, askers: Set[str]) -> set[str]:
    """The names that decide what a statement asks."""
    match step:
        case ast.Assign(_, value) | ast.AugAssign(_, _, value) | ast.Expr(value):
            return _prompted(value, askers)
        case ast.Call(function) if _name(function) in askers:
            return read(step)
        case ast.Call() | ast.BinOp() | ast.Attribute() | ast.Subscript() | ast.Compare():
            pass
        case ast.Tuple() | ast.List() | ast.Dict() | ast.JoinedStr() | ast.FormattedValue():
            pass
        case _:
            return read(step)
    parts = [part for part in ast.iter_child_nodes(step) if asks(part, askers)]
    return set().union(*(_prompted(part, askers) for part in parts))
