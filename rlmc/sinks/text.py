"""JSON Lines, JSON and CSV, all in UTF-8."""

import csv
import io
import re
from typing import Any, BinaryIO

from rlmc.ir.rows import Row, Schema
from rlmc.ir.values import as_text, encode

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


class JsonLines:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file = file

    def write(self, rows: list[Row]) -> None:
        self._file.write("".join(f"{encode(row)}\n" for row in rows).encode())

    def finish(self) -> None:
        pass


class Json:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file, self._started = file, False

    def write(self, rows: list[Row]) -> None:
        for row in rows:
            self._file.write((b",\n" if self._started else b"[\n") + encode(row).encode())
            self._started = True

    def finish(self) -> None:
        self._file.write(b"\n]\n" if self._started else b"[]\n")


class Csv:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file, self._columns, self._started = file, list(schema), False

    def write(self, rows: list[Row]) -> None:
        self._columns = self._columns or list(rows[0] if rows else ())
        text = io.StringIO()
        writer = csv.writer(text)
        if self._columns and not self._started:
            writer.writerow(map(_guarded, self._columns))
            self._started = True
        writer.writerows([_guarded(row.get(column)) for column in self._columns] for row in rows)
        self._file.write(text.getvalue().encode())

    def finish(self) -> None:
        self.write([])


def _guarded(value: Any) -> Any:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    value = as_text(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def unguarded(cell: str) -> str:
    """A CSV file's cell without that apostrophe."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
