"""Turn dicts of any shape into a table with an exact schema."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from itertools import chain, islice
from types import GenericAlias, NoneType
from typing import Any, TypeVar, get_args, get_origin

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.notices import notice_once
from rlmc.sources import limits
from rlmc.sources.encoding import valid
from rlmc.sources.source import Table

T = TypeVar("T")


def batched(items: Iterable[T], size: int = 256) -> Iterator[list[T]]:
    """`itertools.batched` needs Python 3.12."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def table_of(
    read: Callable[[], Iterator[Row]],
    name: str = "The input",
    first_pass: Iterable[Row] | None = None,
    columns: Iterable[str] = (),
) -> Table:
    """Read once for the columns and their types. A row that lacks a column gets None.

    `columns` are the table's if it has no rows.
    """
    types: dict[str, Any] = {}
    count, uniform = 0, True
    for rows in batched(read() if first_pass is None else first_pass):
        shapes = dict.fromkeys(map(tuple, rows))
        for column in dict.fromkeys(chain.from_iterable(shapes)):
            uniform = uniform and (column in types or not count)
            found = _type_of([row.get(column) for row in rows], name, 1)
            types[column] = common_type(types.get(column, NoneType), found)
        count += len(rows)
        uniform = uniform and list(shapes) == [tuple(types)]
    if not count:
        return Table(dict.fromkeys(columns, Any), read, 0)
    schema = {column: _settled(found) for column, found in types.items()}
    return Table(schema, read if uniform else with_columns(read, schema), count)


def with_columns(
    read: Callable[[], Iterator[Row]], columns: Iterable[str]
) -> Callable[[], Iterator[Row]]:
    blank = dict.fromkeys(columns)
    return lambda: (blank | row for row in read())


def common_type(one: Any, other: Any) -> Any:
    if one is NoneType or one == other:
        return other
    if other is NoneType:
        return one
    if {one, other} == {int, float}:
        return float
    if get_origin(one) is list and get_origin(other) is list:
        return GenericAlias(list, common_type(get_args(one)[0], get_args(other)[0]))
    return Any


def _type_of(values: list[Any], name: str, depth: int) -> Any:
    if depth > limits.MAX_DEPTH + 1 and values:
        raise limits.too_deep(f"{name}: a value")
    result: Any = NoneType
    for kind in set(map(type, values)):
        found: Any = kind
        if kind is list:
            items = [item for value in values if type(value) is list for item in value]
            found = GenericAlias(list, _type_of(items, name, depth + 1))
        elif kind is dict:
            items = [item for value in values if type(value) is dict for item in value.values()]
            _type_of(items, name, depth + 1)
            found = dict[str, Any]
        result = common_type(result, found)
    return result


def _settled(found: Any) -> Any:
    if get_origin(found) is list:
        return GenericAlias(list, _settled(get_args(found)[0]))
    return Any if found is NoneType else found


def as_line(record: Any) -> str:
    """A record as the text views show it."""
    if isinstance(record, dict) and bytes in map(type, record.values()):
        notice_once("A column of bytes is base64 in this text. P.rows() keeps the columns apart.")
    return encode(record)


def as_row(value: Any) -> Row:
    if isinstance(value, dict):
        return value
    return {} if value is None else {"text" if isinstance(value, str) else "value": value}


def plain(value: Any, depth: int = 0) -> Any:
    """A value in Python's own types, with valid text, and with None for whatever is missing."""
    kind = type(value)
    if kind is str:
        return valid(value)
    if value is None or kind is int or kind is bool:
        return value
    if kind is float:
        return None if math.isnan(value) else value
    if depth > limits.MAX_DEPTH:
        raise limits.too_deep("A value")
    if isinstance(value, Mapping):
        found = {str(plain(key, depth + 1)): plain(item, depth + 1) for key, item in value.items()}
        if len(found) < len(value):
            raise Refused(f"Two of the keys {list(value)[:20]} are the same as text. Rename one.")
        return found
    if hasattr(value, "_asdict"):
        return plain(value._asdict(), depth)
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=repr)
    unwrapped = _unwrap(value)
    return value if unwrapped is value else plain(unwrapped, depth)


def holds(found: Any, given: Any) -> bool:
    """Whether nothing was lost. A struct has every key, with None for those that a value lacked."""
    if isinstance(given, dict) and isinstance(found, dict):
        return all(key in found and holds(found[key], value) for key, value in given.items())
    if isinstance(given, list) and isinstance(found, list):
        return len(found) == len(given) and all(map(holds, found, given))
    return bool(found == given) and isinstance(found, bool) == isinstance(given, bool)


def _unwrap(value: Any) -> Any:
    """Take one step from a library's type toward Python's, without importing the library."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if isinstance(value, Enum):
        return value.value
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in fields(kind)}
    if library == "pandas":
        if kind.__name__ in ("NAType", "NaTType"):
            return None
        if isinstance(value, datetime):
            return value.to_pydatetime(warn=False)  # type: ignore[attr-defined]
        return value.to_pytimedelta() if kind.__name__ == "Timedelta" else str(value)
    if library == "numpy":
        if value.dtype.kind in "mM":  # nanoseconds would come out as a bare integer
            value = value.astype(f"{value.dtype.kind}8[us]")
        return float(value) if kind.__name__ == "longdouble" else value.tolist()
    return str.__str__(value[:]) if isinstance(value, str) else value
