"""Type-check an expression against a schema and turn it into a function of the row."""

import enum
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any

import regex

from rlmc.errors import Refused, unknown
from rlmc.ir import functions
from rlmc.ir.aggregates import FOLDS, WINDOW_FUNCTIONS
from rlmc.ir.columns import attribute_type, resolve, visible
from rlmc.ir.expressions import Call, Const, Expr, Host, Ref
from rlmc.ir.functions import COMPARISONS, FUNCTIONS, OPERATORS, SEQUENCE, Kinds
from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import Kind, bare, fields_of, item_of, kind_of, list_of, members, type_name
from rlmc.ir.values import identity, unwrapped


@dataclass(frozen=True)
class Term:
    expr: Expr
    type: Any
    evaluate: Callable[[Row], Any]
    total: bool = True
    """It fails on no row, so the planner may run it on more rows than the program does."""

    @property
    def kind(self) -> Kind:
        return kind_of(self.type)

    def expect(self, kinds: Kinds, where: str) -> "Term":
        if kinds and self.kind not in (*kinds, "any"):
            wanted = "a condition" if kinds == ("bool",) else " or ".join(kinds)
            raise Refused(f"{where} needs {wanted}, but {self.expr} is {type_name(self.type)}.")
        return self


def term(expr: Expr, schema: Schema) -> Term:
    match expr:
        case Ref(path):
            return Term(expr, *resolve(path, schema))
        case Const(value, parameter):
            if parameter in schema:
                raise Refused(f"{parameter!r} is both a parameter and a column. Rename one.")
            return Term(expr, Any if value is None else type(value), lambda _: value)
        case Host(function):
            return Term(expr, Any, _hosted(function, schema), total=False)
        case Call(name, arguments):
            parts = [operand(argument, schema) for argument in arguments]
            result = _RULES.get(name, _function)(expr, parts)
            return replace(result, total=result.total and all(part.total for part in parts))


def operand(expr: Expr, schema: Schema) -> Term:
    """A term to compute with: an enum member stands for its value."""
    found = term(expr, schema)
    if not isinstance(bare(found.type), enum.EnumMeta):
        return found
    return replace(found, evaluate=_strict(unwrapped, [found]))


def condition(expr: Expr, schema: Schema, where: str) -> Term:
    return operand(expr, schema).expect(("bool",), where)


def _hosted(function: Callable[[Row], Any], schema: Schema) -> Callable[[Row], Any]:
    hidden = schema.keys() - visible(schema)

    def evaluate(row: Row) -> Any:
        try:
            value = function({name: held for name, held in row.items() if name not in hidden})
        except Exception as error:  # whatever the user's function raises, that row has failed
            raise ValueError(f"{type(error).__name__}: {error}") from error
        if inspect.iscoroutine(value):  # which would count as true
            value.close()
            raise ValueError("the function is async, and only a plain one can be called")
        is_numpy_number = type(value).__module__ == "numpy" and not getattr(value, "shape", True)
        return value.item() if is_numpy_number and value.dtype.kind in "biuf" else value

    return evaluate


def _strict(apply: Callable[..., Any], parts: Sequence[Term]) -> Callable[[Row], Any]:
    getters = [part.evaluate for part in parts]

    def evaluate(row: Row) -> Any:
        values = [get(row) for get in getters]
        return None if None in values else apply(*values)

    return evaluate


def _typed(parts: Sequence[Term]) -> bool:
    return all(part.kind != "any" for part in parts)


def is_function(name: str) -> bool:
    return name in FUNCTIONS or name in OPERATORS or name in _RULES


def no_function(name: str) -> Refused:
    if name in WINDOW_FUNCTIONS:
        return Refused(
            f"{name}() goes by a row's place, so it works only in derive(). Name it there first."
        )
    if name in FOLDS:
        return Refused(
            f"{name}() works across rows, so it goes in agg() or group_by(...).derive()."
        )
    return Refused(
        unknown("function", name, sorted({*FUNCTIONS, *FOLDS, *WINDOW_FUNCTIONS, "coalesce"}))
    )


def _function(call: Call, parts: list[Term]) -> Term:
    name = call.function
    if not is_function(name):
        raise no_function(name)
    function = OPERATORS.get(name) or FUNCTIONS[name]
    most = len(function.takes)
    if not most - function.optional <= len(parts) <= most:
        count = f"{most - function.optional} to {most}" if function.optional else most
        raise Refused(f"{name} takes {count} arguments, the value before its dot included: {call}")
    for part, kinds in zip(parts, function.takes, strict=False):
        part.expect(kinds, name)
    total = function.total and _typed(parts)
    if name in ("matches", "extract", "sub"):
        total = _is_valid_pattern(parts[1].expr) and total
    evaluate = _strict(function.apply, parts)
    return Term(call, _number(name, parts) or function.returns, evaluate, total)


def _number(name: str, parts: list[Term]) -> Any:
    """Whole numbers stay whole."""
    whole = all(bare(part.type) in (int, bool) for part in parts)
    keeps = name in ("+", "-", "*", "//", "%", "negate", "abs", "round")
    return int if (keeps and whole) or (name == "round" and len(parts) == 1) else None


def _is_valid_pattern(expr: Expr) -> bool:
    if not (isinstance(expr, Const) and isinstance(expr.value, str)):
        return False
    try:
        regex.compile(expr.value)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise Refused(f"{expr} is not a regular expression: {error}.") from None
    return True


_SUMS: dict[tuple[Kind, str, Kind], Any] = {
    ("text", "+", "text"): str,
    ("list", "+", "list"): list,
    ("date", "-", "date"): timedelta,
    **{("date", sign, "duration"): date for sign in "+-"},
    **{("duration", sign, "duration"): timedelta for sign in "+-"},
}


def _add(call: Call, parts: list[Term]) -> Term:
    a, b = parts
    apply = operator.add if call.function == "+" else operator.sub
    operands = comparable(a, b) if a.kind == b.kind == "date" else parts
    evaluate = _strict(functions.decimal_safe(apply), operands)
    if not _typed(parts):
        return Term(call, Any, evaluate, total=False)
    if {a.kind, b.kind} <= set(functions.NUMBER):
        return Term(call, _number(call.function, parts) or float, evaluate)
    if (result := _SUMS.get((a.kind, call.function, b.kind))) is None:
        raise Refused(f"{call} mixes {type_name(a.type)} and {type_name(b.type)}. Cast one.")
    return Term(call, a.type if result is date else result, evaluate, total=result is str)


def comparable(a: Term, b: Term) -> tuple[Term, Term]:
    """Refuse to compare what can never be equal, and read ISO text beside a date as a date."""
    kinds = {a.kind, b.kind}
    literal = any(isinstance(part.expr, Const) and part.kind == "text" for part in (a, b))
    if kinds == {"date"} or (kinds == {"date", "text"} and literal):
        return (a, b) if bare(a.type) is bare(b.type) is date else (_moment(a), _moment(b))
    if literal and time in (bare(a.type), bare(b.type)):
        return _time_of_day(a), _time_of_day(b)
    if len(kinds) > 1 and "any" not in kinds and kinds != {"number", "bool"}:
        raise Refused(
            f"{a.expr} is {type_name(a.type)} and {b.expr} is {type_name(b.type)}, so they "
            "cannot be compared. Cast one with int(), float(), str() or date()."
        )
    return a, b


def _moment(part: Term) -> Term:
    if isinstance(part.expr, Const):
        try:
            functions.to_datetime(part.expr.value)
        except ValueError:
            raise Refused(f"{part.expr} is not a date such as '2024-12-31'.") from None
    return Term(part.expr, datetime, _strict(functions.to_datetime, [part]))


def _time_of_day(part: Term) -> Term:
    if part.kind != "text":
        return part
    try:
        value = time.fromisoformat(part.evaluate({}))
    except ValueError:
        raise Refused(f"{part.expr} is not a time such as '09:30'.") from None
    return Term(part.expr, time, lambda _: value)


def _check_label(labelled: Term, other: Expr) -> None:
    labels = list(map(unwrapped, members(labelled.type)))
    if labels and isinstance(other, Const) and unwrapped(other.value) not in (*labels, None):
        message = unknown("label", str(other.value), map(str, labels))
        raise Refused(f"{labelled.expr} is never {other}. {message}")


def _compare(call: Call, parts: list[Term]) -> Term:
    a, b = comparable(*parts)
    total = call.function in ("==", "!=")
    if total:
        _check_label(a, b.expr)
        _check_label(b, a.expr)
    else:
        total = {a.kind, b.kind} <= {"text", "number", "bool", "date", "duration"}
    return Term(call, bool, _strict(COMPARISONS[call.function], [a, b]), total)


def _contains(call: Call, parts: list[Term]) -> Term:
    item, whole = parts
    whole.expect((*SEQUENCE, "record"), "in")
    if whole.kind in ("text", "record"):
        item.expect(("text",), "in")
    elif isinstance(whole.expr, Const) and whole.kind == "list":
        return _among(call, item, [value for value in whole.expr.value if value is not None])
    elif whole.kind == "list":
        comparable(item, replace(whole, type=item_of(whole.type)))
    total = _typed(parts) and not fields_of(whole.type)
    return Term(call, bool, _strict(functions.contains, [whole, item]), total)


def _among(call: Call, item: Term, values: list[Any]) -> Term:
    """A list that is known beforehand. A parameter can make it long."""
    for value in {type(value): value for value in values}.values():
        comparable(item, term(Const(value), {}))
    for value in values if members(item.type) else ():
        _check_label(item, Const(value))
    if item.kind == "date" or bare(item.type) is time:
        read = _moment if item.kind == "date" else _time_of_day
        item, values = read(item), [read(term(Const(value), {})).evaluate({}) for value in values]
    known = {identity([value]) for value in values}
    return Term(call, bool, _strict(lambda value: identity([value]) in known, [item]))


def _logic(call: Call, parts: list[Term]) -> Term:
    """Three-valued: `None and False` is False, and `None or True` is True."""
    first, second = (part.expect(("bool",), call.function).evaluate for part in parts)
    decisive = call.function == "or"

    def evaluate(row: Row) -> bool | None:
        a = first(row)
        if a is not None and bool(a) is decisive:
            return decisive
        b = second(row)
        if b is not None and bool(b) is decisive:
            return decisive
        return None if a is None or b is None else not decisive

    return Term(call, bool, evaluate)


def _common(parts: Sequence[Term]) -> Any:
    found = [bare(part.type) for part in parts if part.expr != Const(None)]
    if found and all(other == found[0] for other in found):
        return found[0] if not isinstance(found[0], enum.EnumMeta) else Any
    kinds = {kind_of(other) for other in found}
    return str if kinds == {"text"} else float if kinds == {"number"} else Any


def _choose(call: Call, parts: list[Term]) -> Term:
    test, yes, no = parts[0].expect(("bool",), "if").evaluate, parts[1].evaluate, parts[2].evaluate
    return Term(call, _common(parts[1:]), lambda row: yes(row) if test(row) else no(row))


def _coalesce(call: Call, parts: list[Term]) -> Term:
    def evaluate(row: Row) -> Any:
        return next((value for part in parts if (value := part.evaluate(row)) is not None), None)

    return Term(call, _common(parts), evaluate)


def _extreme(call: Call, parts: list[Term]) -> Term:
    if not parts or (len(parts) == 1 and parts[0].kind not in ("list", "any")):
        raise Refused(f"{call} takes several values or a list. Over rows, use it in agg().")
    result = _common(parts) if len(parts) > 1 else item_of(parts[0].type)
    pick = functions.extreme(min if call.function == "min" else max)
    return Term(call, result, _strict(pick, parts), total=False)


def _index(call: Call, parts: list[Term]) -> Term:
    whole, key = parts
    if isinstance(key.expr, Const) and isinstance(key.expr.value, str):
        result = attribute_type(whole.type, key.expr.value, str(whole.expr))
    else:
        key.expect(("number",), "An index")
        result = str if whole.expect(SEQUENCE, "An index").kind == "text" else item_of(whole.type)
    total = whole.kind in SEQUENCE and bare(key.type) is int
    return Term(call, result, _strict(functions.index, parts), total)


def _slice(call: Call, parts: list[Term]) -> Term:
    whole = parts[0].expect(SEQUENCE, "A slice")
    start, stop = (part.expect(("number",), "A slice").evaluate for part in parts[1:])

    def evaluate(row: Row) -> Any:
        value = whole.evaluate(row)
        return None if value is None else value[start(row) : stop(row)]

    bounds = all(bare(part.type) is int or part.expr == Const(None) for part in parts[1:])
    total = bounds and whole.kind != "any"
    return Term(call, str if whole.kind == "text" else whole.type, evaluate, total)


def _list(call: Call, parts: list[Term]) -> Term:
    return Term(call, list_of(_common(parts)), lambda row: [part.evaluate(row) for part in parts])


_RULES: dict[str, Callable[[Call, list[Term]], Term]] = {
    **dict.fromkeys(COMPARISONS, _compare),
    **dict.fromkeys(("+", "-"), _add),
    **dict.fromkeys(("and", "or"), _logic),
    **dict.fromkeys(("min", "max"), _extreme),
    "in": _contains,
    "if": _choose,
    "coalesce": _coalesce,
    "index": _index,
    "slice": _slice,
    "[]": _list,
    "is None": lambda call, parts: Term(call, bool, lambda row: parts[0].evaluate(row) is None),
}
