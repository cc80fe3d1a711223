"""Write rows to a file that appears whole or not at all."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Protocol, cast

from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row, Schema
from rlmc.sinks.parquet import Parquet
from rlmc.sinks.quotes import QuoteColumns
from rlmc.sinks.text import Csv, Json, JsonLines
from rlmc.sinks.workbook import Workbook
from rlmc.sources.records import plain
from rlmc.temporary import Draft, draft_of


class RowWriter(Protocol):
    def write(self, rows: list[Row]) -> None: ...


class FileFormat(RowWriter, Protocol):
    def finish(self) -> None: ...


Kind = Callable[[BinaryIO, Schema], FileFormat]

# To add a format, write its class and give it an entry here.
FORMATS: dict[str, Kind] = {
    ".jsonl": JsonLines,
    ".json": Json,
    ".csv": Csv,
    ".parquet": Parquet,
    ".xlsx": Workbook,
}


class OutputFile:
    def __init__(self, path: Path, format: RowWriter, quotes: QuoteColumns | None) -> None:
        self.path = path
        """Where the file goes on a clean exit. It may be changed until then."""
        self.format, self._quotes = format, quotes

    def write(self, rows: list[Row]) -> None:
        with _writing(self.path):
            spread = map(self._quotes.spread, rows) if self._quotes else rows
            self.format.write([plain(row) for row in spread])


@contextmanager
def open_outputs(path: Path, schemas: Mapping[str, Schema]) -> Iterator[dict[str, OutputFile]]:
    """A program's outputs, by name: the sheets of a workbook, or else files like rows.NAME.csv."""
    with ExitStack() as stack:
        if FORMATS.get(path.suffix.lower()) is not Workbook:
            yield {
                name: stack.enter_context(open_writer(marked(path, name), schema))
                for name, schema in schemas.items()
            }
            return
        file = stack.enter_context(open_writer(path, {}))
        book = cast(Workbook, file.format)
        sheets = {}
        for name, schema in schemas.items():
            quotes = QuoteColumns(schema)
            sheets[name] = OutputFile(file.path, book.add_sheet(name, quotes.schema), quotes)
        yield sheets
        file.path = next(iter(sheets.values()), file).path


def marked(file: Path, mark: str) -> Path:
    mark = re.sub(r"[^\w -]", lambda unsafe: f"%{ord(unsafe[0]):02X}", mark)
    return file.parent / f"{file.stem}.{mark}{file.suffix}" if mark else file


@contextmanager
def open_writer(
    path: str | os.PathLike[str], schema: Schema, kind: Kind | None = None
) -> Iterator[OutputFile]:
    """The suffix chooses the format, if `kind` does not. What can be refused is, on entry."""
    path = Path(os.path.expanduser(path))
    draft = _begin(path)
    try:
        kind = kind or FORMATS[path.suffix.lower()]
        quotes = QuoteColumns(schema) if kind in (Csv, Workbook) else None
        format = kind(draft.file, quotes.schema if quotes else schema)
        writer = OutputFile(path, format, quotes)
        yield writer
        with _writing(writer.path):
            format.finish()
            draft.publish(writer.path)
    finally:
        draft.discard()


def check_writable(path: Path) -> None:
    """Refuse what `open_writer` would, for a file whose columns are not known yet."""
    draft = _begin(path)
    try:
        FORMATS[path.suffix.lower()](draft.file, {})  # its library may be missing
    finally:
        draft.discard()


def _begin(path: Path) -> Draft:
    if path.suffix.lower() not in FORMATS:
        raise Refused(f"Cannot write {path}: the name must end in one of {', '.join(FORMATS)}.")
    target = Path(os.path.realpath(path))  # a link stays a link
    if not os.path.isdir(target.parent):
        raise Refused(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if os.path.exists(target) and not os.path.isfile(target):
        raise Refused(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise Refused(f"Cannot write {path}: it is read-only.")
    try:
        return draft_of(target)
    except OSError as error:
        raise Refused(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file of that name is "
            "unchanged. Make room or choose another place, then run again."
        ) from None
