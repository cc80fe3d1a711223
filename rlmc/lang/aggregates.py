"""Split the expressions of `agg` into folds over rows and arithmetic over their results."""

from rlmc.errors import Refused
from rlmc.ir.aggregates import EVERY_ROW, FOLDS
from rlmc.ir.expressions import Call, Expr, Host, Ref
from rlmc.ir.functions import COMPARISONS
from rlmc.ir.nodes import Aggregate, Columns, Node, Select
from rlmc.ir.terms import is_function, no_function


def aggregate(child: Node, by: tuple[str, ...], columns: Columns) -> Node:
    """`share="sum(x) / count()"` becomes two folds and a select."""
    if clash := set(by) & {name for name, _ in columns}:
        raise Refused(f"{clash.pop()!r} is a group's key. Give the aggregate another name.")
    if not by and not columns:
        raise Refused('agg needs an aggregate, such as n="count()".')
    folds: list[tuple[str, str, Expr]] = []

    def lift(expr: Expr, name: str | None = None) -> Expr:
        if isinstance(expr, Call) and expr.function in FOLDS and len(expr.arguments) <= 1:
            folds.append((name or f"_{len(folds) + 1}", expr.function, argument_of(expr)))
            return Ref(folds[-1][0])
        if isinstance(expr, Call):
            if not is_function(expr.function):
                raise no_function(expr.function)
            return expr.mapped(lift)
        if isinstance(expr, Host) or (isinstance(expr, Ref) and expr.path not in by):
            raise Refused(f"{expr} differs from row to row. Wrap it in one of: {', '.join(FOLDS)}.")
        return expr

    results = tuple((name, lift(expr, name)) for name, expr in columns)
    node = Aggregate(child, by, tuple(folds))
    if [name for name, _, _ in folds] == [name for name, _ in columns]:
        return node
    return Select(node, tuple((name, Ref(name)) for name in by) + results)


def argument_of(fold: Call) -> Expr:
    if not fold.arguments and fold.function in ("count", "row_number"):
        return EVERY_ROW
    if fold.function == "row_number":
        raise Refused(f"{fold} takes no argument. To number in some order, sort first.")
    if len(fold.arguments) != 1:
        raise Refused(f"{fold} needs one column or expression.")
    [argument] = fold.arguments
    tests = (*COMPARISONS, "in", "and", "or", "not", "is None")
    if fold.function == "count" and isinstance(argument, Call) and argument.function in tests:
        raise Refused(f"{fold} would count false rows too. Write sum({argument}).")
    return argument
