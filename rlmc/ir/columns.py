"""Find what a dotted name refers to. Column names may hold dots too, as `left.name` does."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import itemgetter
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.ir.expressions import Expr, is_opaque, paths, rename
from rlmc.ir.functions import ATTRIBUTES, field
from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import fields_of, kind_of, type_name

ANY_COLUMN = "\0*"
"""Marks the schema of an empty input whose columns are unknown. Every name is accepted there."""

PLACE = "__place__"
"""An origin column of every view, for rlmc's own use. It holds the Place of the row's `text`."""


def visible(columns: Iterable[str]) -> list[str]:
    """All but those that are for rlmc's own use."""
    return [name for name in columns if name.rpartition(".")[2] not in (ANY_COLUMN, PLACE)]


def column_of(path: str, schema: Iterable[str]) -> str | None:
    """The longest column that `path` starts with, or else the one that is `path` but for spaces."""
    start = path
    while start not in schema:
        start, dot, _ = start.rpartition(".")
        if not dot:
            padded = [name for name in schema if _unpadded(name) == path]
            return padded[0] if len(padded) == 1 else None
    return start


def _unpadded(name: str) -> str:
    return ".".join(part.strip() for part in name.split("."))


def resolve(path: str, schema: Schema) -> tuple[Any, Callable[[Row], Any]]:
    """The type of `path`, and how to read it from a row."""
    column = column_of(path, schema)
    if column is None:
        if any(name.endswith(ANY_COLUMN) for name in schema):
            return Any, lambda row: None
        raise Refused(unknown("column", path, schema))
    annotation, read = schema[column], itemgetter(column)
    if len(column) >= len(path):
        return annotation, read
    names = path[len(column) + 1 :].split(".")
    for name in names:
        annotation = attribute_type(annotation, name, column)
    return annotation, lambda row: reduce(field, names, read(row))


def reader(path: str, schema: Schema) -> Callable[[Row], Any]:
    return resolve(path, schema)[1]


def types_of(names: Iterable[str], schema: Schema) -> dict[str, Any]:
    return {path: resolve(path, schema)[0] for path in names}


def columns_read(exprs: Iterable[Expr], schema: Schema) -> set[str]:
    if is_opaque(*(exprs := list(exprs))):
        return set(schema)
    return {column_of(path, schema) or path for path in paths(*exprs)}


def renamed(expr: Expr, origins: Mapping[str, str]) -> Expr:
    """The same expression over the columns that these come from."""

    def origin(path: str) -> str:
        column = column_of(path, origins)
        return origins[column] + path[len(column) :] if column else path

    return rename(expr, origin)


def attribute_type(annotation: Any, name: str, owner: str) -> Any:
    kind = kind_of(annotation)
    known = fields_of(annotation) or ATTRIBUTES.get(kind)
    if known is None and kind in ("record", "any"):
        return Any
    if known is None:
        raise Refused(f"{owner} is {type_name(annotation)}, which has no field {name!r}.")
    if name not in known:
        raise Refused(f"In {owner}: {unknown('field', name, known)}")
    return known[name]


def prefixed(side: str, columns: Schema) -> dict[str, Any]:
    """A row or a schema as one side of a join."""
    return {f"{side}.{name}": value for name, value in columns.items()}


def side_of(names: Iterable[str]) -> str | None:
    """`left` or `right`, if all the paths are on that side of a join."""
    sides = {path.partition(".")[0] for path in names}
    return sides.pop() if sides in ({"left"}, {"right"}) else None


def unprefixed(path: str) -> str:
    return path.partition(".")[2]
