"""Rows that arrive a batch at a time: a database cursor, a DuckDB relation or an Arrow stream.

Each is read once, on the caller's thread, and kept in a temporary file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rlmc.errors import Refused
from rlmc.sources.extras import need
from rlmc.sources.values import Items

_BATCH = 1024


def of_cursor(value: Any) -> Items | None:
    """None for any other value."""
    kind = type(value)
    if hasattr(kind, "fetchmany"):
        if kind.__name__ == "DuckDBPyRelation":
            value = value.select("*")  # fetching moves a relation on, so read a copy
        return _table(_column_names(value), _fetched(value)) if _has_columns(value) else None
    if hasattr(kind, "__arrow_c_stream__") and not hasattr(kind, "dtype"):  # a Series has one too
        arrow = need("pyarrow", "parquet", "Reading an Arrow stream")
        if isinstance(value, arrow.ChunkedArray):
            return Items.of(item for chunk in value.chunks for item in chunk.to_pylist())
        reader = arrow.RecordBatchReader.from_stream(value)
        pieces = (
            batch[at : at + _BATCH] for batch in reader for at in range(0, len(batch), _BATCH)
        )
        return _table(reader.schema.names, (row for piece in pieces for row in piece.to_pylist()))
    return None


def _has_columns(cursor: Any) -> bool:
    """SQLAlchemy's `scalars()` gives bare values, which are read like any iterable."""
    return hasattr(type(cursor), "keys") or hasattr(cursor, "description")


def _column_names(cursor: Any) -> list[str]:
    if hasattr(type(cursor), "keys"):  # SQLAlchemy
        names = list(cursor.keys()) if getattr(cursor, "returns_rows", True) else []
    else:
        names = [column[0] for column in cursor.description or ()]
    if not names:
        raise Refused("The cursor holds no rows. Execute a SELECT on it first.")
    return names


def _fetched(cursor: Any) -> Iterator[Any]:
    while rows := cursor.fetchmany(_BATCH):
        yield from rows


def _table(columns: Sequence[str], rows: Iterable[Any]) -> Items:
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise Refused(f"Two columns are named {repeated[0]!r}. Rename one, as with AS in SQL.")
    as_dicts = (
        row if isinstance(row, Mapping) else dict(zip(columns, row, strict=True)) for row in rows
    )
    return Items.of(as_dicts, columns)
