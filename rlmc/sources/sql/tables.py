"""Which tables a database has, and what their columns hold."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import sqlalchemy as sa

_ANNOTATIONS = {
    r".*\]$": list,
    r"(STRUCT|MAP)\b": dict,
    r"BOOL(EAN)?\b": bool,
    r"U?(TINY|SMALL|MEDIUM|BIG|HUGE)?INT(EGER)?\b": int,
    r"(REAL|FLOAT|DOUBLE)\b": float,
    r"(NUMERIC|DECIMAL)\b": Decimal,
    r"(N?(VAR)?CHAR|(TINY|MEDIUM|LONG|CI)?TEXT|CLOB|ENUM)\b": str,
    r"DATE\b": date,
    r"(TIMESTAMP(_\w+)?|DATETIME)\b": datetime,
}
_LISTED = sa.text(
    "SELECT CASE WHEN table_schema = current_schema() THEN table_name"
    " ELSE table_schema || '.' || table_name END FROM information_schema.tables"
    " WHERE table_catalog = current_database()"
    " AND table_schema NOT IN ('pg_catalog', 'information_schema')"
)


@dataclass(frozen=True)
class SqlColumn:
    name: str
    type: str
    """As SQL writes it, such as `NUMERIC(10, 2)`."""

    @cached_property
    def annotation(self) -> Any:
        return next((kind for sql, kind in _ANNOTATIONS.items() if re.match(sql, self.type)), Any)

    @property
    def is_json(self) -> bool:
        return self.type in ("JSON", "JSONB")


@dataclass(frozen=True)
class TableName:
    name: str
    schema: str | None = None

    def table(
        self, connection: sa.Connection, columns: Sequence[str] = (), types: Sequence[Any] = ()
    ) -> sa.Table:
        """For building statements. Its columns have no types unless given, so SQLAlchemy converts
        no value. They are keyed by position, since it would confuse `left.id` with `left_id`."""
        # Every name is quoted, except where quoting changes its case, as in Oracle.
        quote = None if connection.dialect.requires_name_normalize else True
        made = [
            sa.Column(
                name, types[at] if types else None, key=f"c{at}", quote=quote, autoincrement=False
            )
            for at, name in enumerate(columns)
        ]
        return sa.Table(
            self.name, sa.MetaData(), *made, schema=self.schema, quote=quote, quote_schema=quote
        )

    def exists(self, connection: sa.Connection) -> bool:
        if connection.dialect.name == "duckdb":
            full = f"{self.schema}.{self.name}" if self.schema not in (None, "main") else self.name
            return full.lower() in map(str.lower, table_names(connection))
        return sa.inspect(connection).has_table(self.name, self.schema)

    def describe(self, connection: sa.Connection) -> tuple[list[SqlColumn], list[str]]:
        """The columns, and those of the primary key."""
        if connection.dialect.name == "duckdb":  # its dialect's reflection fails in SQLAlchemy 2.1
            name = connection.dialect.identifier_preparer.format_table(self.table(connection))
            rows = connection.exec_driver_sql(f"DESCRIBE {name}").all()
            key = [row[0] for row in rows if row[3] == "PRI"]
            return [SqlColumn(*row[:2]) for row in rows], key
        inspector = sa.inspect(connection)
        found = inspector.get_columns(self.name, self.schema)
        columns = [
            SqlColumn(str(each["name"]), _type_name(each["type"], connection)) for each in found
        ]
        return columns, inspector.get_pk_constraint(self.name, self.schema)["constrained_columns"]


def resolve(connection: sa.Connection, name: str) -> TableName:
    """`sales.orders` is the table `orders` in the schema `sales`, unless a table has that name."""
    schema, dot, rest = name.partition(".")
    is_split = dot and rest and connection.dialect.name != "sqlite"
    if is_split and name not in sa.inspect(connection).get_table_names():
        return TableName(rest, schema)
    if connection.dialect.name == "sqlite":  # it ignores case, but SQLAlchemy's reflection does not
        name = next((n for n in table_names(connection) if n.lower() == name.lower()), name)
    return TableName(name)


def table_names(connection: sa.Connection) -> list[str]:
    """Views too."""
    if connection.dialect.name in ("postgresql", "duckdb"):
        return sorted(connection.scalars(_LISTED))
    inspector = sa.inspect(connection)
    return sorted([*inspector.get_table_names(), *inspector.get_view_names()])


def _type_name(type: Any, connection: sa.Connection) -> str:
    with suppress(sa.exc.CompileError):  # SQLAlchemy does not know it, or it has none
        return str(type.compile(connection.dialect)).upper()
    return ""
