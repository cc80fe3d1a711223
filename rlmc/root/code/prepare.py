"""Turn what a model wrote into what the sandbox runs."""

import ast
from bisect import bisect_right
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from rlmc.errors import Refused
from rlmc.root.code.dependence import find_askers
from rlmc.root.code.loops import Loops
from rlmc.root.code.polyfills import Polyfills, refuse_laziness
from rlmc.root.code.trees import bound, fill, first_line, in_scope, parse
from rlmc.root.language import VIEWS

_RESERVED = {"P": "the input", "rlm": "the way to call a model"}


@dataclass(frozen=True)
class PreparedCode:
    text: str
    origins: dict[int, tuple[int, int]]
    """For each line of `text` that starts a statement, the line that the model wrote, and the
    number of the top-level statement that it is in."""
    askers: frozenset[str]
    """The functions that call `rlm`, from this turn and earlier ones."""
    names: frozenset[str]
    """The names that it mentions, not counting `P` in `P.lines()` and the like."""
    assigned: frozenset[str]
    """The global variables that it may set."""

    def origin(self, line: int) -> tuple[int, int]:
        return self.origins.get(max((at for at in self.origins if at <= line), default=0), (1, 1))


def prepare(code: str, askers: Set[str], answers: bool = True) -> PreparedCode:
    """If it `answers`, its value holds `Final`. Raises Refused, with a diagnostic for the model."""
    tree = parse(code)
    starts = [(node.lineno, node.col_offset) for node in tree.body]
    try:
        assigned = _assigned(tree)
        _list_variables(tree, assigned)
        refuse_laziness(tree)
        askers = find_askers(tree, askers)
        views = _Views()
        tree = Polyfills().visit(Loops(tree, askers).visit(views.visit(tree)))
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            last.value = fill("_rlmc.show(VALUE)", VALUE=last.value)
        # Asking for the answer in the same run lets a query in it be collected.
        tree.body.append(
            ast.Expr(fill("_rlmc.answer(Final)" if answers else "[]"), lineno=0, col_offset=0)
        )
        text = ast.unparse(tree)
    except (RecursionError, ValueError):
        raise Refused("SyntaxError: the code is nested too deeply. Use more statements.") from None
    pairs = zip(_statements(parse(text)), _statements(tree), strict=True)
    origins = {
        first_line(new): (old.lineno, bisect_right(starts, (old.lineno, old.col_offset)))
        for new, old in pairs
    }
    return PreparedCode(
        text, origins, frozenset(askers), frozenset(views.names), frozenset(assigned)
    )


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _assigned(tree: ast.Module) -> set[str]:
    shared = {
        name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names
    }
    for name in sorted((bound(tree) | shared) & _RESERVED.keys()):
        raise Refused(
            f"`{name}` is {_RESERVED[name]} and is already defined, so it cannot be assigned or "
            "imported. Use another name."
        )
    return bound(tree) | shared


def _list_variables(tree: ast.Module, assigned: set[str]) -> None:
    """Outside functions, `locals()`, `vars()` and `dir()` come from the sandbox's `globals()`."""
    for node in in_scope(tree):
        match node:
            case ast.Call(ast.Name("locals" | "vars" | "dir" as name), []) if name not in assigned:
                node.func = fill("lambda: sorted(globals())" if name == "dir" else "globals")
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(
                ast.Call(ast.Name("globals")), _, ast.Store() | ast.Del()
            ) | ast.Attribute(ast.Call(ast.Name("globals")), "update" | "setdefault" | "pop"):
                raise Refused("globals() is a copy here, so changing it does nothing. Use `=`.")


class _Views(ast.NodeTransformer):
    """`P` is a real string, so `P.lines()` becomes `_rlmc.view(P).lines()`."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def visit_Call(self, node: ast.Call) -> Any:
        match node.func:
            case ast.Attribute(ast.Name("re")):
                pass
            case ast.Attribute(owner, name) if name in VIEWS:
                owner = owner if _is_input(owner) else self.visit(owner)
                node.func.value = fill("_rlmc.view(OWNER)", OWNER=owner)
                node.args = list(map(self.visit, node.args))
                node.keywords = list(map(self.visit, node.keywords))
                return node
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names.add(node.id)
        return node


def _is_input(node: ast.expr) -> bool:
    match node:
        case ast.Name("P") | ast.Subscript(ast.Name("P"), ast.Constant(str())):
            return True
    return False
