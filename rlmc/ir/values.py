"""Values as JSON: for the wire, for the terminal, and for telling equal values apart."""

import enum
import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any


def jsonable(value: Any) -> Any:
    """Dates, enums and models as plain JSON values. Bytes become base64.

    JSON has no NaN, which becomes None, and no infinity, which becomes text.
    """
    from pydantic_core import to_json

    value = in_order(value)
    text = to_json(value, bytes_mode="base64", inf_nan_mode="constants", serialize_unknown=True)
    return json.loads(text, parse_constant=lambda word: None if word == "NaN" else word)


def in_order(value: Any) -> Any:
    """A set's own order differs between processes, and so would the cache's keys."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value


_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}
_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=jsonable
).encode


def encode(value: Any) -> str:
    """Compact JSON on one line, by any definition of a line."""
    try:
        text = _encode(value)
    except (TypeError, ValueError):  # a key such as a date; NaN or infinity
        text = _encode(jsonable(value))
    return text if text.isascii() else text.translate(_LINE_BREAKS)


def as_text(value: Any) -> str:
    """A value for one cell: its JSON, without the quotes if that is a string."""
    found = value if isinstance(value, str) else jsonable(value)
    return found if isinstance(found, str) else encode(found)


def identity(values: Iterable[Any]) -> str:
    """A text that is the same exactly when the values are equal. Grouping and joins key on it."""
    return repr([_canonical(value) for value in values])


def equal(a: Any, b: Any) -> bool:
    """What `==` means in an expression. It agrees with `identity`."""
    if type(a) is type(b) and not isinstance(a, list | tuple | dict):
        return bool(a == b)
    return bool(_canonical(a) == _canonical(b))


def unwrapped(value: Any) -> Any:
    """An enum member stands for its value."""
    return value.value if isinstance(value, enum.Enum) else value


def as_decimal(value: Any) -> Any:
    """A float as it is written: 19.99, and not the binary fraction that is nearest to that."""
    return Decimal(str(value)) if isinstance(value, float) and not value.is_integer() else value


def _canonical(value: Any) -> Any:
    if value is None or type(value) in (str, int):
        return value
    if isinstance(value, enum.Enum):
        return _canonical(value.value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | float | Decimal):
        exact = Decimal(as_decimal(value))
        if not exact.is_finite():
            return float(value)
        return int(exact) if exact == int(exact) else exact.as_integer_ratio()
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value, key=repr)}
    if getattr(value, "tzinfo", None) and hasattr(value, "timestamp"):
        return ("instant", value.timestamp())
    return _canonical(jsonable(value))  # so a date or a UUID equals its own text
