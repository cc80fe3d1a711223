"""Inputs that are Python values: a string, a collection or a DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from io import BytesIO
from itertools import islice
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.phrases import counted
from rlmc.sources.document import Document, blocks_of, in_sequence
from rlmc.sources.encoding import valid
from rlmc.sources.file import File
from rlmc.sources.formats import read_table
from rlmc.sources.options import ReadOptions
from rlmc.sources.records import as_line, as_row, batched, plain, table_of, with_columns
from rlmc.sources.source import Table
from rlmc.sources.tempfiles import TempFile
from rlmc.sources.views import TextSource


class Text(TextSource):
    def __init__(self, text: str) -> None:
        self._text = valid(text)

    @property
    def size(self) -> int:
        return len(self._text)

    def describe(self) -> str:
        return f"a text of {counted(self.size, 'character')}"

    def text(self) -> str:
        return self._text

    def rows(self) -> Table:
        copy = TempFile.of_bytes(BytesIO(self._text.encode()), "the input")
        return read_table(File(copy, "The input", ReadOptions(encoding="utf-8")))

    def _documents(self) -> Iterator[Document]:
        if self._text and not self._text.isspace():
            yield Document(None, blocks_of(self._text))


class Items(TextSource):
    """Strings or records. As text they follow one another, and a record is a line of JSON."""

    def __init__(
        self, read: Callable[[], Iterable[Any]], count: int, columns: Iterable[str] = ()
    ) -> None:
        self._read, self._count, self._columns = read, count, tuple(columns)

    @classmethod
    def of(cls, items: Iterable[Any], columns: Iterable[str] = ()) -> "Items":
        if isinstance(items, list | tuple):
            kept = tuple(items)
            return cls(kept.__iter__, len(kept), columns)
        copy = TempFile.of_batches(batched(map(plain, items)))
        count = sum(map(len, copy.batches()))
        return cls(copy.items, count, columns)

    @classmethod
    def of_frame(cls, frame: Any) -> "Items | None":
        """A pandas or Polars DataFrame. None for any other value."""
        kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(frame).__mro__}
        if ("polars", "LazyFrame") in kinds:
            frame = frame.collect()
        elif not kinds & {("pandas", "DataFrame"), ("polars", "DataFrame")}:
            return None
        if hasattr(frame, "iter_rows"):
            return cls(lambda: frame.iter_rows(named=True), len(frame), frame.columns)
        if named := [name for name in frame.index.names if name not in (None, *frame.columns)]:
            frame = frame.reset_index(named)  # a named index is data, such as a group's key
        columns = [valid(str(column)) for column in frame.columns]
        if len(set(columns)) < len(columns):
            raise Refused(f"The DataFrame has repeated column names: {columns}. Rename them.")

        def read() -> Iterator[dict[str, Any]]:
            for values in frame.itertuples(index=False, name=None):
                yield dict(zip(columns, values, strict=True))

        return cls(read, len(frame), columns)

    @cached_property
    def size(self) -> int:
        sample = [len(_as_text(item)) + 1 for item in islice(self._items(), 1000)]
        return sum(sample) * self._count // max(1, len(sample))

    @property
    def kind(self) -> str:
        return "table" if self._columns or isinstance(next(self._items(), None), dict) else "text"

    def describe(self) -> str:
        if self.kind == "table":
            return f"{counted(self._count, 'row')} with the columns {', '.join(self._table.schema)}"
        return f"{counted(self._count, 'text')}, about {counted(self.size, 'character')} in all"

    def documents(self) -> Table:
        table = super().documents()

        def read(origins: list[str]) -> Iterator[Row]:
            for item, row in zip(self._items(), table.read_with(origins), strict=True):
                yield {**row, "text": None} if item is None else row

        if all(item is not None for item in self._items()):
            return table
        return Table.with_origins(table.schema, table.origins, read, table.count)

    def rows(self) -> Table:
        return self._table

    @cached_property
    def _table(self) -> Table:
        table = table_of(lambda: map(as_row, self._items()), columns=self._columns)
        if table.count and not table.schema and all(item is None for item in self._items()):
            return replace(table, schema={"text": str}, read=with_columns(table.read, ["text"]))
        return table

    def _items(self) -> Iterator[Any]:
        return map(plain, self._read())

    def _documents(self) -> Iterator[Document]:
        return in_sequence(map(_as_text, self._items()))


def _as_text(item: Any) -> str:
    return item if isinstance(item, str) else "" if item is None else as_line(item)
