"""The functions of the expression language: what each takes, returns and does."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import regex

from rlmc.errors import Error
from rlmc.ir.amounts import to_float
from rlmc.ir.images import Image, to_image
from rlmc.ir.types import Kind
from rlmc.ir.values import as_decimal, equal

# A root model writes expressions too, and they run in this process.
PATTERN_SECONDS = 2.0
_MOST_BITS = 100_000
_MOST_CHARACTERS = 1_000_000_000

Kinds = tuple[Kind, ...]
TEXT: Kinds = ("text",)
NUMBER: Kinds = ("number", "bool")
SEQUENCE: Kinds = ("text", "list")
DATE: Kinds = ("date",)
ANY: Kinds = ()


@dataclass(frozen=True)
class Function:
    """Returns None if any argument is None."""

    apply: Callable[..., Any]
    takes: tuple[Kinds, ...]
    returns: Any
    optional: int = 0
    """How many of the last arguments may be left out."""
    total: bool = True
    """It cannot raise on arguments of the right kinds, so the planner may move it."""


def field(value: Any, name: str) -> Any:
    """A field that is not there is None, as in SQL's paths into JSON."""
    if isinstance(value, Mapping):
        return value.get(name)
    # An expression reads data, never Python's own machinery.
    found = None if name.startswith("_") else getattr(value, name, None)
    return None if callable(found) else found


def index(value: Any, key: Any) -> Any:
    """Past the end there is None, as in SQL."""
    if isinstance(key, str):
        return field(value, key)
    return value[key] if -len(value) <= key < len(value) else None


def contains(whole: Any, item: Any) -> bool:
    if isinstance(whole, list | tuple | set | frozenset):
        return any(equal(each, item) for each in whole)
    return item in whole


def _count(whole: Any, part: Any) -> int:
    return whole.count(part) if isinstance(whole, str) else sum(equal(each, part) for each in whole)


def decimal_safe(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Beside a Decimal, a float is one too. Python has Decimal("19.99") above 19.99."""

    def applied(a: Any, b: Any) -> Any:
        if type(a) is Decimal or type(b) is Decimal:
            a, b = (Decimal(as_decimal(x)) if isinstance(x, float) else x for x in (a, b))
        return apply(a, b)

    return applied


def to_datetime(value: Any, form: str | None = None) -> datetime:
    if isinstance(value, str):
        return datetime.strptime(value, form) if form else datetime.fromisoformat(value.strip())
    return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)


def extreme(pick: Callable[..., Any]) -> Callable[..., Any]:
    """`min` or `max`, for which a date beside a datetime is its midnight, as it is for `<`."""
    return partial(pick, key=lambda value: to_datetime(value) if type(value) is date else value)


def _date(value: Any, *rest: Any) -> date:
    return date(value, *rest) if isinstance(value, int) else to_datetime(value, *rest).date()


def _multiply(a: Any, b: Any) -> Any:
    if isinstance(a, str | list | tuple) or isinstance(b, str | list | tuple):
        raise TypeError("* takes numbers")
    return a * b


def _remainder(a: Any, b: Any) -> Any:
    if isinstance(a, str):
        raise TypeError("% takes numbers")
    return a % b


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        if base.bit_length() * exponent > _MOST_BITS:
            raise OverflowError("the power is too large")
        return base**exponent
    return math.pow(base, exponent)


def _round(value: Any, digits: int | None = None) -> Any:
    return round(value) if digits is None else round(value, max(-400, min(400, digits)))


def _replace(text: str, old: str, new: str) -> str:
    _bound(text.count(old) * len(new))
    return text.replace(old, new)


def _timed(scan: Callable[..., Any], pattern: str, *texts: str) -> Any:
    """A pattern that explodes would do so on row after row, so it ends the run."""
    try:
        return scan(pattern, *texts, timeout=PATTERN_SECONDS)
    except TimeoutError:
        raise Error(
            f"The pattern {pattern!r:.100} took over {PATTERN_SECONDS:g} seconds on one row. "
            "Avoid nested repetition, such as (a+)+."
        ) from None


def _extract(text: str, pattern: str, group: int | str | None = None) -> str | None:
    match = _timed(regex.search, pattern, text)
    return match.group(min(1, match.re.groups) if group is None else group) if match else None


def _sub(text: str, pattern: str, new: str) -> str:
    if not isinstance(new, str):
        raise TypeError("sub replaces with text")
    _bound(len(text) * len(new))
    return str(_timed(regex.sub, pattern, new, text))


def _bound(characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise OverflowError("the text could be too long")


def _affix(test: Callable[..., bool]) -> Function:
    def apply(text: str, ends: Any) -> bool:
        return test(text, ends if isinstance(ends, str) else tuple(map(str, ends)))

    return Function(apply, (TEXT, SEQUENCE), bool)


_TO_TEXT = ("lower", "upper", "title", "capitalize", "casefold")
_TESTS = ("isdigit", "isalpha", "isalnum", "isupper", "islower", "isspace")
_TRIMS = ("strip", "lstrip", "rstrip")

FUNCTIONS: dict[str, Function] = {
    **{name: Function(getattr(str, name), (TEXT,), str) for name in _TO_TEXT},
    **{name: Function(getattr(str, name), (TEXT,), bool) for name in _TESTS},
    **{name: Function(getattr(str, name), (TEXT, TEXT), str, optional=1) for name in _TRIMS},
    "startswith": _affix(str.startswith),
    "endswith": _affix(str.endswith),
    "removeprefix": Function(str.removeprefix, (TEXT, TEXT), str),
    "removesuffix": Function(str.removesuffix, (TEXT, TEXT), str),
    "replace": Function(_replace, (TEXT, TEXT, TEXT), str),
    "find": Function(str.find, (TEXT, TEXT), int),
    "count": Function(_count, (SEQUENCE, ANY), int, total=False),
    "split": Function(str.split, (TEXT, TEXT, NUMBER), list[str], optional=2, total=False),
    "rsplit": Function(str.rsplit, (TEXT, TEXT, NUMBER), list[str], optional=2, total=False),
    "splitlines": Function(str.splitlines, (TEXT,), list[str]),
    "join": Function(str.join, (TEXT, ("list",)), str, total=False),
    "matches": Function(
        lambda text, pattern: bool(_timed(regex.search, pattern, text)),
        (TEXT, TEXT),
        bool,
    ),
    "extract": Function(_extract, (TEXT, TEXT, ANY), str, optional=1, total=False),
    "sub": Function(_sub, (TEXT, TEXT, TEXT), str, total=False),
    "len": Function(len, ((*SEQUENCE, "record"),), int),
    "abs": Function(abs, (NUMBER,), float),
    "round": Function(_round, (NUMBER, NUMBER), float, optional=1, total=False),
    "floor": Function(math.floor, (NUMBER,), int, total=False),
    "ceil": Function(math.ceil, (NUMBER,), int, total=False),
    "int": Function(int, ((*NUMBER, "text"),), int, total=False),
    "float": Function(to_float, ((*NUMBER, "text"), TEXT), float, optional=1, total=False),
    "str": Function(str, (ANY,), str),
    "bool": Function(bool, (ANY,), bool),
    "date": Function(_date, (ANY, ANY, NUMBER), date, optional=2, total=False),
    "datetime": Function(to_datetime, ((*DATE, "text"), TEXT), datetime, optional=1, total=False),
    "image": Function(to_image, (("text", "picture"), NUMBER), Image, optional=1, total=False),
    "days": Function(timedelta, (NUMBER,), timedelta, total=False),
    "weekday": Function(date.weekday, (DATE,), int),
    "isoformat": Function(lambda day: day.isoformat(), (DATE,), str),
    "strftime": Function(lambda day, form: day.strftime(form), (DATE, TEXT), str, total=False),
    "total_seconds": Function(timedelta.total_seconds, (("duration",),), float),
}

OPERATORS: dict[str, Function] = {
    "not": Function(operator.not_, (("bool",),), bool),
    "negate": Function(operator.neg, (NUMBER,), float),
    "*": Function(decimal_safe(_multiply), (NUMBER, NUMBER), float),
    "/": Function(decimal_safe(operator.truediv), (NUMBER, NUMBER), float, total=False),
    "//": Function(decimal_safe(operator.floordiv), (NUMBER, NUMBER), float, total=False),
    "%": Function(decimal_safe(_remainder), (NUMBER, NUMBER), float, total=False),
    "**": Function(_power, (NUMBER, NUMBER), float, total=False),
}

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": equal,
    "!=": lambda a, b: not equal(a, b),
    "<": decimal_safe(operator.lt),
    "<=": decimal_safe(operator.le),
    ">": decimal_safe(operator.gt),
    ">=": decimal_safe(operator.ge),
}

ATTRIBUTES: dict[Kind, dict[str, Any]] = {
    "date": dict.fromkeys(("year", "month", "day", "hour", "minute", "second"), int),
    "duration": {"days": int},
    "picture": {"file": str, "page": int},
}
