"""Which SQL type holds a column's values, and whether an existing column does."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from rlmc.ir.images import Image
from rlmc.ir.types import bare, kind_of, members
from rlmc.ir.values import as_text, encode
from rlmc.sources.sql.tables import SqlColumn


class _Zoned:
    """Stands for the type of a datetime that has a time zone."""


_TYPES: dict[type, Any] = {
    str: sa.Text(),
    bool: sa.Boolean(),
    int: sa.BigInteger().with_variant(sa.Integer(), "sqlite"),
    float: sa.Double(),
    bytes: sa.LargeBinary(),
    date: sa.Date(),
    datetime: sa.DateTime(),
    _Zoned: sa.DateTime(timezone=True),
    time: sa.Time(),
    list: sa.JSON().with_variant(JSONB(), "postgresql"),
    timedelta: sa.Text().with_variant(sa.Interval(), "postgresql", "duckdb"),
    UUID: sa.Text().with_variant(sa.UUID(), "postgresql", "duckdb"),
}
_DECIMAL_DIGITS = {"postgresql": 1000, "sqlite": 15}  # the others hold 38
_LEAST_SCALE = 9  # so that a later run's values fit too
# A database would round or cut any other value to fit such a column, and not say so.
_ACCEPTED: dict[Any, set[type]] = {
    int: {int, bool, float, Decimal},
    bool: {bool},
    date: {date, str},
    datetime: {date, datetime, str},
}


class SeenValues:
    """What the values of one column have been like."""

    def __init__(self, annotation: Any) -> None:
        self._declared, self._seen = _declared(annotation), set[type]()
        self._largest: int | Decimal = 0
        self._scale, self._has_fraction = 0, False

    def add(self, values: list[Any]) -> None:
        kinds = {str if kind is Image else kind for kind in set(map(type, values))} - {NoneType}
        if datetime in kinds:
            kinds.remove(datetime)
            kinds |= {_Zoned if v.tzinfo else datetime for v in values if type(v) is datetime}
        if int in kinds:
            self._largest = max(self._largest, *(abs(v) for v in values if type(v) is int))
        if float in kinds and not self._has_fraction:
            self._has_fraction = not all(v.is_integer() for v in values if type(v) is float)
        for value in values if Decimal in kinds else ():
            if type(value) is Decimal and value.is_finite():
                self._largest = max(self._largest, value.copy_abs())
                self._scale = max(self._scale, len(f"{value:f}".partition(".")[2].rstrip("0")))
        self._seen |= {list if kind is dict else kind for kind in kinds}

    def sql_type(self, dialect: str) -> Any:
        """None if no one type holds them all."""
        kinds = self._kinds
        if kinds <= {int, float} and float in kinds | self._declared:
            return _TYPES[float] if self._largest <= 2**53 else None
        if kinds and kinds <= {int, Decimal} and (Decimal in kinds or self._largest >= 2**63):
            room = _DECIMAL_DIGITS.get(dialect, 38) - Decimal(self._largest).adjusted() - 1
            if self._scale > room:
                return None
            scale = min(room, max(self._scale, _LEAST_SCALE))
            return sa.Numeric() if dialect in _DECIMAL_DIGITS else sa.Numeric(38, scale)
        return _TYPES.get(next(iter(kinds), str)) if len(kinds) < 2 else None

    def misfit(self, column: SqlColumn, dialect: str) -> str | None:
        """What the column could not hold exactly."""
        if dialect == "sqlite":  # it keeps any value in any column, except long decimals
            is_long = self._kinds & {int, Decimal} and not self.sql_type(dialect)
            is_lost = is_long and Decimal in self._kinds and column.annotation is not str
            return "decimals of over 15 digits" if is_lost else None
        accepted = _ACCEPTED.get(column.annotation, self._kinds)
        has_zone = re.search(r"WITH TIME ZONE|OFFSET", column.type)
        for kind in self._kinds - accepted - ({_Zoned} if has_zone else set()):
            return "times with a zone" if kind is _Zoned else f"values of type {kind.__name__}"
        if column.annotation is int and (self._has_fraction or self._scale):
            return "fractions"
        scale = re.match(r"(?:NUMERIC|DECIMAL)\(\d+, ?(\d+)\)$", column.type)
        return f"{self._scale} decimal places" if scale and self._scale > int(scale[1]) else None

    @property
    def _kinds(self) -> set[type]:
        return self._seen or self._declared


def _declared(annotation: Any) -> set[type]:
    if values := members(annotation):
        return set(map(type, values)) - {NoneType}
    if kind_of(annotation) in ("list", "record"):
        return {list}
    return {kind for kind in (*_TYPES, Decimal) if kind is bare(annotation)}


def converter(column: SqlColumn, dialect: str) -> Callable[[Any], Any]:
    """From a value that is not None to what the driver takes for this column."""
    if column.is_json:
        return encode
    if column.annotation is str:
        return as_text
    if dialect == "sqlite":
        return _for_sqlite
    if column.annotation in (list, dict):
        return lambda value: value
    return lambda value: encode(value) if isinstance(value, list | dict) else value


def _for_sqlite(value: Any) -> Any:
    if isinstance(value, str | int | float | bytes):
        return value
    return str(value) if isinstance(value, date) else as_text(value)  # with a space, as SQLite has
