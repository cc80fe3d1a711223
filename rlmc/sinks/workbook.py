"""Excel workbooks, through XlsxWriter.

Rows wait on disk until the end, because the header and the widths depend on all of them.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any, BinaryIO

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.ir.values import as_text
from rlmc.notices import notice
from rlmc.sources.extras import need
from rlmc.sources.formats.own_sheets import continued, mark_of
from rlmc.sources.tempfiles import TempFile
from rlmc.temporary import ScratchFolder

MAX_ROWS, MAX_COLUMNS, MAX_CELL = 1_048_575, 16_384, 32_767  # Excel's, with the header left out
_DIGITS = 15  # the most that Excel keeps of a number
_WIDEST, _LONGEST_WRAPPED = 60, 1000  # characters
_DATES = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}
_LINE, _HIGHEST = 15, 409  # points
_TRUTH = '"TRUE";"TRUE";"FALSE"'  # or LibreOffice shows 1 and 0
_FIRST_DAY = "1900-03-01"  # Excel miscounts the days before it
_RETYPED = re.compile(r"\s*[-+=@\d]")  # what Excel would take for a formula or a number if edited


class Workbook:
    """It has one sheet for the rows given to `write`, unless sheets are added."""

    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        self._library = need("xlsxwriter", "xlsx", "Writing a workbook")
        self._file, self._only = file, OutputSheet("", schema)
        self._added: list[OutputSheet] = []

    def add_sheet(self, name: str, schema: Schema) -> "OutputSheet":
        self._added.append(OutputSheet(name, schema))
        return self._added[-1]

    def write(self, rows: list[Row]) -> None:
        self._only.write(rows)

    def annotate(self, book: Any) -> None:
        """A subclass may add to XlsxWriter's workbook, once the rows are in it."""

    def finish(self) -> None:
        with ScratchFolder() as folder:
            options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
            writer = _SheetWriter(book := self._library.Workbook(self._file, options))
            for sheet in self._added or [self._only]:
                writer.write(sheet)
            self.annotate(book)
            try:
                writer.close()
            except self._library.exceptions.FileCreateError as error:
                raise error.args[0] from None  # the OSError that it wraps


@dataclass
class _SheetColumn:
    longest: int = 0
    cells: int = 1
    """How many cells its longest text takes."""
    is_text: bool = False
    """Whether it has a number that Excel would round, which makes text of all its numbers."""

    def see(self, value: Any) -> None:
        if value is not None:
            text = value if isinstance(value, str) else as_text(value)
            self.longest = max(self.longest, len(text))
            self.cells = max(self.cells, len(_pieces(text)))
            self.is_text = self.is_text or _is_too_precise(value)


class OutputSheet:
    def __init__(self, name: str, schema: Schema) -> None:
        self.name, self.count, self._kept = name or "rows", 0, TempFile()
        self.columns = {column: _SheetColumn() for column in schema}
        self.fits_rows = False
        """Whether all text wraps, in rows as high as it needs. It is for a person to read."""
        _check_width(len(schema))

    def write(self, rows: list[Row]) -> None:
        self.columns = self.columns or {
            column: _SheetColumn() for row in rows[:1] for column in row
        }
        for name, column in self.columns.items():
            for row in rows:
                column.see(row.get(name))
        self.count += len(rows)
        self._kept.append(rows)

    def rows(self) -> Iterator[Row]:
        return self._kept.items()


class _SheetWriter:
    def __init__(self, book: Any) -> None:
        self._book, self._titles, self._marks = book, set[str](), set[str]()
        self._style = functools.cache(lambda **style: book.add_format({"valign": "top", **style}))

    def write(self, sheet: OutputSheet) -> None:
        header = [
            (continued(name, part), column)
            for name, column in sheet.columns.items()
            for part in range(1, column.cells + 1)
        ]
        _check_width(len(header))
        self._marks.add(mark_of([name for name, _ in header]))
        rows, parts = sheet.rows(), max(1, math.ceil(sheet.count / MAX_ROWS))
        title = self._title(sheet.name, 31 - len(continued("", parts)))
        for part in range(1, parts + 1):
            page, number = self._begin(continued(title, part), header), 0
            for number, row in enumerate(islice(rows, MAX_ROWS), 1):
                start = 0
                if sheet.fits_rows:
                    page.set_row(number, _height(row))
                for name, column in sheet.columns.items():
                    wraps = sheet.fits_rows or _WIDEST < column.longest <= _LONGEST_WRAPPED
                    self._put(page, number, start, row.get(name), column, wraps)
                    start += column.cells
            if header:
                page.autofilter(0, 0, number, len(header) - 1)
        _mention_limits(sheet, title, parts)

    def close(self) -> None:
        for mark in sorted(self._marks):
            self._book.set_custom_property(mark, True)
        self._book.close()

    def _title(self, name: str, most: int) -> str:
        """Excel's rules: short, without some marks, and unique whatever the case."""
        stem = re.sub(r"[][:*?/\\'\x00-\x1f]", "_", name)
        title, copy = stem[:most], 1
        while title.lower() in {*self._titles, "history"}:
            copy += 1
            title = f"{stem[: most - len(str(copy)) - 1]}_{copy}"
        self._titles.add(title.lower())
        if title != name:
            notice(f"The output {name!r} is the sheet {title!r}, as Excel limits a sheet's name.")
        return title

    def _begin(self, title: str, header: list[tuple[str, _SheetColumn]]) -> Any:
        page = self._book.add_worksheet(title)
        page.freeze_panes(1, 0)
        for at, (name, column) in enumerate(header):
            # The name shares its cell with the filter's button.
            page.set_column(at, at, min(_WIDEST, max(8, len(name) + 4, column.longest + 2)))
            page.write_string(0, at, name, self._style(bold=True, bottom=1))
        return page

    def _put(
        self, page: Any, row: int, at: int, value: Any, column: _SheetColumn, wraps: bool
    ) -> None:
        if value is None or value == "":
            return
        if isinstance(value, bool):
            page.write_boolean(row, at, value, self._style(num_format=_TRUTH))
        elif isinstance(value, int | float | Decimal) and _is_number(value, column):
            style = self._style(num_format="0") if isinstance(value, int) else self._style()
            page.write_number(row, at, _ExactFloat(value), style)
        elif _is_date(value):
            page.write_datetime(row, at, value, self._style(num_format=_DATES[type(value)]))
        else:
            for part, text in enumerate(_pieces(as_text(value))):
                style = self._style(text_wrap=wraps, quote_prefix=bool(_RETYPED.match(text)))
                page.write_string(row, at + part, text, style)


class _ExactFloat(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).removesuffix(".0")


def _height(row: Row) -> int:
    """LibreOffice does not fit rows itself on a sheet that has a drawing."""
    from rich.cells import cell_len

    texts = (as_text(value)[:MAX_CELL] for value in row.values() if value is not None)
    lines = (sum(cell_len(line) // _WIDEST + 1 for line in text.split("\n")) for text in texts)
    return min(_HIGHEST, _LINE * max(lines, default=1) + 3)


def _pieces(text: str) -> list[str]:
    """Excel counts in UTF-16, where a character may take two places."""
    if len(text) <= MAX_CELL // 2 or (units := len(text.encode("utf-16-le")) // 2) <= MAX_CELL:
        return [text]
    size = MAX_CELL if units == len(text) else MAX_CELL // 2
    return [text[at : at + size] for at in range(0, len(text), size)]


def _is_too_precise(value: Any) -> bool:
    if isinstance(value, Decimal):
        return not value.is_finite() or Decimal(f"{float(value):.{_DIGITS}g}") != value
    return isinstance(value, int) and abs(value) >= 10**_DIGITS


def _is_number(value: int | float | Decimal, column: _SheetColumn) -> bool:
    return not column.is_text and math.isfinite(value)


def _is_date(value: Any) -> bool:
    """Excel has no time zones, so a value with one is written as text."""
    if type(value) not in _DATES or getattr(value, "tzinfo", None):
        return False
    return isinstance(value, time) or value.isoformat() >= _FIRST_DAY


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Refused(
            f"The rows need {columns:,} columns, and a sheet has {MAX_COLUMNS:,}. "
            "Write .csv, .jsonl or .parquet instead."
        )


def _mention_limits(sheet: OutputSheet, title: str, parts: int) -> None:
    if parts > 1:
        notice(
            f"A sheet holds {MAX_ROWS:,} rows, so the {sheet.count:,} of {title!r} go on in "
            f"the sheets up to {continued(title, parts)!r}."
        )
    for name, column in sheet.columns.items():
        if column.cells > 1:
            notice(
                f"A cell holds {MAX_CELL:,} characters, so longer text in {name!r} goes on in "
                f"the columns up to {continued(name, column.cells)!r}."
            )
        if column.is_text:
            notice(
                f"{name!r} is written as text, as Excel keeps only {_DIGITS} digits of a number."
            )
