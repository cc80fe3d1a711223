"""Parquet. A column's type must suit its last value too, so rows wait on disk until the end."""

from datetime import date, datetime
from typing import Any, BinaryIO, get_args, get_origin

from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import holds_pictures
from rlmc.ir.values import as_text
from rlmc.notices import notice
from rlmc.sources.extras import need
from rlmc.sources.records import batched, holds
from rlmc.sources.tempfiles import TempFile

_BATCH, _GROUP = 256, 16_384  # rows
_DECLARED = {bool: "bool", int: "int64", float: "double", date: "date32", datetime: "timestamp[us]"}


class Parquet:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._arrow = need("pyarrow", "parquet", "Writing Parquet")
        self._parquet = need("pyarrow.parquet", "parquet", "Writing Parquet")
        self._file, self._schema, self._copy = file, schema, TempFile()
        self._types = {column: self._arrow.null() for column in schema}
        self._as_text: set[str] = set()
        self._waiting: list[Row] = []

    def write(self, rows: list[Row]) -> None:
        self._waiting += rows
        if len(self._waiting) >= _BATCH:
            self._set_aside()

    def finish(self) -> None:
        self._set_aside()
        # A type that one batch widened may not hold an earlier batch's values.
        for rows in self._copy.batches():
            for column in self._types.keys() - self._as_text:
                self._check(column, [row.get(column) for row in rows], self._types[column])
        if mixed := [c for c in self._as_text if not holds_pictures(self._schema.get(c))]:
            names = ", ".join(sorted(mixed))
            notice(f"Written as text, because no Parquet type holds all their values: {names}")
        schema = self._arrow.schema([(column, self._type(column)) for column in self._types])
        with self._parquet.ParquetWriter(self._file, schema) as writer:
            for rows in batched(self._copy.items(), _GROUP):
                columns = {column: self._values(column, rows) for column in self._types}
                writer.write_table(self._arrow.table(columns, schema))

    def _set_aside(self) -> None:
        rows, self._waiting = self._waiting, []
        if rows and not self._types:
            self._types = {column: self._arrow.null() for column in rows[0]}
        for column in self._types.keys() - self._as_text:
            self._widen(column, [row.get(column) for row in rows])
        self._copy.append(rows)

    def _widen(self, column: str, values: list[Any]) -> None:
        arrow = self._arrow
        try:
            schemas = [
                arrow.schema([(column, kind)])
                for kind in (self._types[column], arrow.array(values).type)
            ]
            [self._types[column]] = arrow.unify_schemas(schemas, promote_options="permissive").types
        except (arrow.ArrowException, OverflowError, TypeError, ValueError):
            self._as_text.add(column)

    def _check(self, column: str, values: list[Any], kind: Any) -> None:
        """Arrow would drop the time of a datetime among dates, and the like, without a word."""
        arrow = self._arrow
        try:
            exact = holds(arrow.array(values, kind).to_pylist(), values)
        except (arrow.ArrowException, OverflowError, TypeError, ValueError):
            exact = False
        if not exact or "struct<>" in str(kind):
            self._as_text.add(column)

    def _type(self, column: str) -> Any:
        found, declared = self._types[column], self._schema.get(column)
        if column in self._as_text:
            return self._arrow.string()
        unseen = found in (self._arrow.null(), self._arrow.list_(self._arrow.null()))
        return self._declared(declared, found) if unseen else found

    def _declared(self, annotation: Any, found: Any) -> Any:
        """With no value to go by, the schema decides."""
        if get_origin(annotation) is list or found != self._arrow.null():
            item = next(iter(get_args(annotation)), str)
            return self._arrow.list_(self._declared(item, self._arrow.null()))
        alias = _DECLARED.get(annotation, "string") if isinstance(annotation, type) else "string"
        return self._arrow.type_for_alias(alias)

    def _values(self, column: str, rows: list[Row]) -> list[Any]:
        values = [row.get(column) for row in rows]
        if column in self._as_text:
            return [None if value is None else as_text(value) for value in values]
        return values
