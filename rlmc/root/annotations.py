"""Types leave the sandbox as text. Read that text into real annotations, without running it."""

import ast
import datetime
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from rlmc.errors import Refused
from rlmc.ir.quotes import Quote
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
    "Quote": Quote,
}
_CONSTRAINTS = {"description", "ge", "gt", "le", "lt", "min_length", "max_length"}
_ADVICE = (
    "Use str, int, float, bool, date, Quote, Literal['a', 'b'], Labels([...]), list[...], "
    "`... | None`, Annotated[int, Field(ge=1, le=5)] or a @dataclass."
)


def read_annotation(
    text: str, classes: Classes | None = None, build: Callable[[Any], Any] = list
) -> Any:
    """`classes` has the fields of each class that may be named. `build` makes a recipe's query."""
    try:
        return _TypeReader(classes or {}, build).read_text(text)
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        raise Refused(f"{text:.100} is not a type. {_ADVICE}") from None


@dataclass
class _TypeReader:
    classes: Classes
    build: Callable[[Any], Any]

    def read_text(self, text: str) -> Any:
        plain = re.fullmatch(r"<class '([\w.]+)'>", text)
        return self._read(parse_expression(plain[1] if plain else text.strip()))

    def _read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(None):
                return type(None)
            case ast.Name(name) if name in self.classes:
                inner = _TypeReader(
                    {k: v for k, v in self.classes.items() if k != name}, self.build
                )
                fields = {key: inner.read_text(text) for key, text in self.classes[name].items()}
                # The sandbox can take a dict back, but not an instance of a host class.
                return TypedDict(name, fields)  # type: ignore[operator]
            case ast.Name(name) | ast.Attribute(_, name):
                return _NAMED[name]
            case ast.BinOp(left, ast.BitOr(), right):
                return self._read(left) | self._read(right)
            case ast.Subscript(ast.Name(name) | ast.Attribute(_, name), inside):
                return self._generic(name, getattr(inside, "elts", [inside]))
        raise ValueError

    def _generic(self, name: str, parts: list[ast.expr]) -> Any:
        if name == "Literal":
            values = tuple(map(ast.literal_eval, parts))
            if not values or not all(isinstance(value, str | int | None) for value in values):
                raise ValueError
            return Literal[values]
        if name == "Annotated":
            return self._annotated(self._read(parts[0]), ast.literal_eval(parts[1]))
        members = [... if ast.unparse(part) == "..." else self._read(part) for part in parts]
        if name in ("Optional", "Union"):
            return functools.reduce(operator.or_, members + [None] * (name == "Optional"))
        return _NAMED[name][tuple(members)]

    def _annotated(self, base: Any, note: Any) -> Any:
        match note:
            case str():
                return self._annotated(base, {"description": note})
            case {"labels": labels}:
                return Labels(labels)
            case {"labels_from": recipe}:
                return Labels(self.build(recipe))
            case dict() if note.keys() <= _CONSTRAINTS:
                return Annotated[base, pydantic.Field(**note)]
        raise Refused(f"Field takes {', '.join(sorted(_CONSTRAINTS))}.")
