"""Read expression strings into trees. Nothing here runs them."""

import ast
from collections.abc import Callable, Mapping
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.expressions import Call, Const, Expr, Host, Ref
from rlmc.ir.rows import Row
from rlmc.lang.syntax import parse_expression

Expression = str | Callable[[Row], Any]

MOST_DEPTH = 100

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negate",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
}
_SYNTAX = ("index", "slice", "negate")  # the tree's names for what is written without a name
_ADVICE = (
    "Use arithmetic, comparisons, and, or, not, in, `x if c else y`, and functions with "
    "positional arguments. A column whose name is no identifier is col('Unit price')."
)


def read_expression(source: Expression, parameters: Mapping[str, Any]) -> Expr:
    if callable(source):
        return Host(source)
    if not isinstance(source, str):
        raise Refused(f'An expression is a string, such as "{source!r:.60}", or a function.')
    try:
        tree = parse_expression(f"({source}\n)" if "\n" in source else source.strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", None) or "it is malformed or nested too deeply"
        raise Refused(f"{source!r:.200} is not an expression: {cause}. {_ADVICE}") from None
    if _depth(tree) >= MOST_DEPTH:
        raise Refused(f"{source!r:.60} is nested more than {MOST_DEPTH} deep.")
    return _Reader(parameters).read(tree)


def _depth(tree: ast.AST) -> int:
    level, depth = [tree], 0
    while level:
        level, depth = [child for node in level for child in ast.iter_child_nodes(node)], depth + 1
    return depth


def _chain(sign: str, parts: list[Expr]) -> Expr:
    """A balanced tree, so that a long `a or b or ...` is not a deep one."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return Call(sign, (_chain(sign, parts[:half]), _chain(sign, parts[half:])))


class _Reader:
    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.parameters = parameters

    def read(self, node: ast.expr | None) -> Expr:
        match node:
            case None:
                return Const(None)
            case ast.Constant(value) if value is None or isinstance(value, str | int | float):
                return Const(value)
            case ast.Name(name):
                return Const(self.parameters[name], name) if name in self.parameters else Ref(name)
            case ast.Attribute(owner, name) if not name.startswith("__"):
                base = self.read(owner)
                if isinstance(base, Ref):
                    return Ref(f"{base.path}.{name}")
                return Call("index", (base, Const(name)))
            case ast.Call(ast.Name("col"), [ast.Constant(str(name))], []):
                return Ref(name)
            case ast.Call(ast.Name(name), arguments, []) if name not in _SYNTAX:
                return self.call(name, *arguments)
            case ast.Call(ast.Attribute(owner, name), arguments, []) if name not in _SYNTAX:
                return self.call(name, owner, *arguments)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
                return Const(-value)
            case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
                return self.call(_SIGNS[type(sign)], operand)
            case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
                return self.call(_SIGNS[type(sign)], left, right)
            case ast.BoolOp(sign, values):
                return _chain(_SIGNS[type(sign)], [self.read(value) for value in values])
            case ast.Compare(left, signs, rest):
                sides = [self.read(side) for side in (left, *rest)]
                return _chain("and", list(map(_comparison, sides, signs, sides[1:])))
            case ast.IfExp(test, yes, no):
                return self.call("if", test, yes, no)
            case ast.Subscript(whole, ast.Slice(start, stop, None)):
                return self.call("slice", whole, start, stop)
            case ast.Subscript(whole, key):
                return self.call("index", whole, key)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                parts = tuple(map(self.read, items))
                values = [p.value for p in parts if isinstance(p, Const) and not p.parameter]
                return Const(values) if len(values) == len(parts) else Call("[]", parts)
            case ast.JoinedStr(pieces):
                return _chain("+", [Const(""), *map(self.read, pieces)])
            case ast.FormattedValue(value, -1, None):
                return self.call("str", value)
        raise Refused(f"An expression cannot hold {ast.unparse(node):.100}. {_ADVICE}")

    def call(self, function: str, *arguments: ast.expr | None) -> Call:
        return Call(function, tuple(map(self.read, arguments)))


def _comparison(left: Expr, sign: ast.cmpop, right: Expr) -> Expr:
    negated = isinstance(sign, ast.NotIn | ast.IsNot)
    if right == Const(None) and isinstance(sign, ast.Is | ast.IsNot | ast.Eq | ast.NotEq):
        test, negated = Call("is None", (left,)), isinstance(sign, ast.IsNot | ast.NotEq)
    elif isinstance(sign, ast.Is | ast.IsNot):
        if not (isinstance(right, Const) and isinstance(right.value, bool)):
            raise Refused("`is` compares with None, True or False. Use == for other values.")
        test = Call("coalesce", (Call("==", (left, right)), Const(False)))
    else:
        test = Call("in" if negated else _SIGNS[type(sign)], (left, right))
    return Call("not", (test,)) if negated else test
