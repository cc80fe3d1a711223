"""Files as one input."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from types import NoneType
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row, Schema
from rlmc.notices import Memo, add_notes, notice
from rlmc.phrases import counted
from rlmc.sources.document import Document
from rlmc.sources.file import File
from rlmc.sources.formats import (
    format_of,
    having_text,
    is_picture,
    is_skipped,
    lacks_text,
    read_documents,
    read_table,
)
from rlmc.sources.images import images
from rlmc.sources.places import PLACE, Place
from rlmc.sources.records import common_type, with_columns
from rlmc.sources.skipping import skipped
from rlmc.sources.source import Table
from rlmc.sources.views import TextSource


class Files(TextSource):
    def __init__(self, files: list[File], notes: Sequence[str] = ()) -> None:
        self.files, self.notes = files, notes
        """`notes` say what was left out when the files were listed."""
        self._table, self._texts = Memo[Table](), Memo[list[File]]()

    def __repr__(self) -> str:
        return f"<input: {self._summary()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self.files, self.notes)

    @property
    def size(self) -> int:
        return sum(file.stamp[0] for file in self.files if not lacks_text(file))

    @property
    def kind(self) -> str:
        formats = [format_of(file) for file in self.files if not lacks_text(file)]
        return "table" if sum(each.is_table for each in formats) > len(formats) / 2 else "text"

    def describe(self) -> str:
        shape = f"{self._summary()}, {counted(self.size, 'byte')}"
        if pictures := sum(map(is_picture, self.files)):
            shape = shape if self.size else self._summary()
            shape += f", with {counted(pictures, 'picture')}"
        if self.kind != "table":
            return shape
        try:
            table = self.rows()
        except Refused as refusal:  # the text views still work
            return f"{shape}, not readable as rows: {refusal}"
        rows = counted(table.count or 0, "row")
        return f"{shape}, {rows} with the columns {', '.join(table.schema)}"

    def rows(self) -> Table:
        add_notes(*self.notes)
        stamps = self._stamps()
        table = self._table.get(stamps, lambda: self._union(self._tabular()))

        def read(origins: list[str]) -> Iterator[Row]:
            self._check(stamps)
            try:
                yield from table.read_with(origins)
            except ValueError:  # a cell no longer has its column's type
                self._check(stamps)
                raise

        return Table.with_origins(table.schema, table.origins, read, table.count)

    def images(self) -> Table:
        add_notes(*self.notes)
        return images(self.files)

    @property
    def has_pages(self) -> bool:
        return any(format_of(f).parts == "pages" and not lacks_text(f) for f in self.files)

    def _with_text(self) -> list[File]:
        return self._texts.get(None, lambda: having_text(self.files))

    def _documents(self) -> Iterator[Document]:
        add_notes(*self.notes)
        for file in self._with_text():
            for document in () if is_skipped(file) else read_documents(file):
                blocks, start = iter(document.blocks), []
                for block in blocks:
                    start.append(block)
                    if block.strip():
                        yield document._replace(blocks=chain(start, blocks))
                        break

    def _tabular(self) -> list[File]:
        """A folder of tables, or of emails, may hold a README too."""
        tables = [file for file in self.files if format_of(file).is_table]
        tables = tables or [file for file in self.files if format_of(file).parts == "messages"]
        if not tables:
            return self._with_text()
        others = sorted({file.name for file in self.files} - {file.name for file in tables})
        skipped("the input", "file", others, ", as rows() reads only tables")
        return tables

    def _summary(self) -> str:
        return self.files[0].name if len(self.files) == 1 else counted(len(self.files), "file")

    def _stamps(self) -> list[tuple[int, int]]:
        return [file.stamp for file in self.files]

    def _check(self, stamps: list[tuple[int, int]]) -> None:
        for file, stamp in zip(self.files, stamps, strict=True):
            if file.stamp != stamp:
                raise Error(f"{file.name} changed while it was being read. Run again.")

    def _union(self, files: list[File]) -> Table:
        tables = self._tables(files, frozenset())
        if len(tables) == 1:
            return self._concatenated(files, tables, tables[0].schema)
        # If 08123 keeps one file's column as text, then 10115 in the next file is text too.
        text = {name for table in tables for name, kind in table.schema.items() if kind is str}
        numeric = [
            file
            for file, table in zip(files, tables, strict=True)
            if any(table.schema.get(name) in (int, float) for name in text)
        ]
        again = dict(zip(numeric, self._tables(numeric, frozenset(text)), strict=True))
        tables = [again.get(file, table) for file, table in zip(files, tables, strict=True)]
        columns = dict.fromkeys(chain.from_iterable(table.schema for table in tables))
        for file, table in zip(files, tables, strict=True):
            if table.count and (missing := [name for name in columns if name not in table.schema]):
                notice(
                    f"The files' columns differ: {file.name} lacks {', '.join(missing)}. "
                    "Where a file lacks a column, its rows hold None."
                )
                break
        schema = {name: _column_type(name, tables) for name in columns}
        return self._concatenated(files, tables, schema)

    def _concatenated(self, files: list[File], tables: list[Table], schema: Schema) -> Table:
        together, apart = self._reader(tables), [self._reader([table]) for table in tables]

        def with_origins(origins: list[str]) -> Iterator[Row]:
            for file, rows in zip(files, apart, strict=True):
                found = {"file": file.name, PLACE: Place(file.name)}
                added = {name: found[name] for name in origins}
                yield from (row | added for row in rows())

        def read(origins: list[str]) -> Iterator[Row]:
            rows = partial(with_origins, origins) if origins else together
            return with_columns(rows, schema)() if len(tables) > 1 else rows()

        count = sum(table.count or 0 for table in tables)
        return Table.with_origins(schema, {"file": str, PLACE: Place}, read, count)

    def _tables(self, files: list[File], as_text: frozenset[str]) -> list[Table]:
        return [read_table(file, as_text) for file in files]

    def _reader(self, tables: list[Table]) -> Callable[[], Iterator[Row]]:
        return lambda: chain.from_iterable(table.read() for table in tables)


def _column_type(name: str, tables: list[Table]) -> Any:
    kinds = (table.schema[name] for table in tables if table.count and name in table.schema)
    found = reduce(common_type, kinds, NoneType)
    return Any if found is NoneType else found
