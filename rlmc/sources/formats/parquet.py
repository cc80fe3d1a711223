"""Parquet, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlmc.ir.rows import Row
from rlmc.sources.document import blocks_of
from rlmc.sources.extras import need
from rlmc.sources.file import File, Unreadable
from rlmc.sources.formats.header import column_names
from rlmc.sources.records import as_line, batched, plain, table_of
from rlmc.sources.source import Table


def table(file: File, as_text: frozenset[str]) -> Table:
    found = table_of(lambda: _rows(file), file.name)
    if found.count:
        return found
    with _open(file) as reader:
        return Table(dict.fromkeys(_columns(reader), Any), found.read, 0)


def text(file: File) -> Iterator[str]:
    for rows in batched(_rows(file)):
        yield from blocks_of("".join(f"{as_line(row)}\n" for row in rows))


def _rows(file: File) -> Iterator[Row]:
    with _open(file) as reader:
        places = _columns(reader)
        for batch in reader.iter_batches(1024, use_threads=False):
            columns = [map(plain, batch.column(place).to_pylist()) for place in places.values()]
            for values in zip(*columns, strict=True):
                yield dict(zip(places, values, strict=True))


def _columns(reader: Any) -> dict[str, int]:
    stored = reader.schema_arrow.names
    names = stored if len(set(stored)) == len(stored) else column_names(stored, len(stored))
    # pandas saves its unnamed index under this name.
    return {name: at for at, name in enumerate(names) if not name.startswith("__index_level_")}


@contextmanager
def _open(file: File) -> Iterator[Any]:
    arrow = need("pyarrow", "parquet", f"Reading {file.name}")
    parquet = need("pyarrow.parquet", "parquet", f"Reading {file.name}")
    with file.open() as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (arrow.ArrowException, ValueError, OverflowError) as error:
            raise Unreadable(f"Cannot read {file.name} as Parquet: {error}") from None
