"""Types leave the sandbox as text. Read that text into real annotations, without running it."""

import ast
import datetime
import functools
import operator
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from rlmc.errors import Refused
from rlmc.lang.syntax import parse_expression
from rlmc.lang.tasks import Labels

Classes = Mapping[str, Mapping[str, str]]

_NAMED: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, list, dict, tuple, Decimal)},
    **{name: getattr(datetime, name) for name in ("date", "datetime", "time", "timedelta")},
    **dict.fromkeys(("List", "Sequence", "Set", "set"), list),
    "Dict": dict,
    "Tuple": tuple,
    "Any": Any,
}
_CONSTRAINTS = {"description", "ge", "gt", "le", "lt", "min_length", "max_length"}
_ADVICE = (
    "Use str, int, float, bool, date, Literal['a', 'b'], Labels([...]), list[...], `... | None`, "
    "Annotated[int, Field(ge=1, le=5)] or a @dataclass."
)


def read_annotation(text: str, classes: Classes | None = None) -> Any:
    """`classes` gives the fields of the classes that the text may name."""
    try:
        return _read_text(text, classes or {})
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        raise Refused(f"{text:.100} is not a type. {_ADVICE}") from None


def _read_text(text: str, classes: Classes) -> Any:
    plain = re.fullmatch(r"<class '([\w.]+)'>", text)
    return _read(parse_expression(plain[1] if plain else text.strip()), classes)


def _read(node: ast.expr, classes: Classes) -> Any:
    match node:
        case ast.Constant(None):
            return type(None)
        case ast.Name(name) if name in classes:
            others = {other: fields for other, fields in classes.items() if other != name}
            fields = {field: _read_text(text, others) for field, text in classes[name].items()}
            return TypedDict(name, fields)  # type: ignore[operator]  # dicts can go back in
        case ast.Name(name) | ast.Attribute(_, name):
            return _NAMED[name]
        case ast.BinOp(left, ast.BitOr(), right):
            return _read(left, classes) | _read(right, classes)
        case ast.Subscript(ast.Name(name) | ast.Attribute(_, name), inside):
            return _subscript(
                name, inside.elts if isinstance(inside, ast.Tuple) else [inside], classes
            )
    raise ValueError


def _subscript(name: str, parts: list[ast.expr], classes: Classes) -> Any:
    if name == "Literal":
        values = tuple(map(ast.literal_eval, parts))
        if len(values) == 1 and isinstance(values[0], list):  # Literal[labels]
            values = tuple(values[0])
        if not values or not all(isinstance(value, str | int | None) for value in values):
            raise ValueError
        return Literal[values]
    if name == "Annotated":
        return _annotated(_read(parts[0], classes), ast.literal_eval(parts[1]))
    members = [... if ast.unparse(part) == "..." else _read(part, classes) for part in parts]
    if name in ("Optional", "Union"):
        return functools.reduce(operator.or_, [*members, None] if name == "Optional" else members)
    return _NAMED[name][tuple(members)]


def _annotated(base: Any, note: Any) -> Any:
    if isinstance(note, str):
        note = {"description": note}
    if not isinstance(note, dict):
        raise ValueError
    if "labels" in note:
        return Labels(note["labels"])
    if not note.keys() <= _CONSTRAINTS:
        raise Refused(f"Field takes {', '.join(sorted(_CONSTRAINTS))}.")
    return Annotated[base, pydantic.Field(**note)]
