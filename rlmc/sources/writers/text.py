"""JSON Lines, JSON and CSV, all in UTF-8."""

import csv
import io
import json
import math
import re
from typing import Any, BinaryIO

from rlmc.ir.rows import Row, Schema
from rlmc.sources.records import spelled

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")
# Some readers end a line at these, and some terminals obey them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=spelled).encode


class JsonLines:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file = file

    def write(self, rows: list[Row]) -> None:
        self._file.write("".join(f"{strict_json(row)}\n" for row in rows).encode())

    def finish(self) -> None:
        pass


class Json:
    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._file, self._started = file, False

    def write(self, rows: list[Row]) -> None:
        for row in rows:
            self._file.write((b",\n" if self._started else b"[\n") + strict_json(row).encode())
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
            writer.writerow(map(_cell, self._columns))
            self._started = True
        writer.writerows([_cell(row.get(column)) for column in self._columns] for row in rows)
        self._file.write(text.getvalue().encode())

    def finish(self) -> None:
        self.write([])


def strict_json(value: Any) -> str:
    try:
        text = _encode(value)
    except ValueError:
        text = _encode(_finite(value))
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _finite(value: Any) -> Any:
    """JSON has no infinity, so it is written as text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and math.isinf(value) else value


def _cell(value: Any) -> Any:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    if value is None or isinstance(value, int | float):
        return value
    if not isinstance(value, str):
        value = strict_json(value) if isinstance(value, list | dict) else spelled(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
