"""Workbooks whose cells lie far apart, through openpyxl.

calamine is far quicker, but builds the whole grid up to the last cell. One stray cell can make
that more than any machine has memory for.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from importlib import import_module
from typing import Any, BinaryIO

from rlmc.sources.extras import need
from rlmc.sources.file import Unreadable

Cells = dict[int, dict[int, Any]]
"""The values by row and column, both counted from 1."""

_SMALL = 250_000  # cells in a grid
_EMPTIEST = 20  # cells in a grid for each one that the file lists
_LARGEST = 20_000_000  # cells in a grid that is still that empty without its blank rows and columns
_COLUMN = re.compile(rb""" r=["']([A-Z]{1,3})[0-9]""")
_ROW = re.compile(rb""" r=["']([0-9]{1,10})["']""")


def is_sparse(stream: BinaryIO) -> bool:
    with zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                width = height = listed = 0
                block = b""
                with archive.open(name) as part:
                    while more := part.read(1 << 20):
                        block = block[-20:] + more  # a cell's address may straddle two reads
                        columns = _COLUMN.findall(block)
                        listed += len(columns)
                        width = max([width, *map(_number, set(columns))])
                        height = max([height, *map(int, _ROW.findall(block))])
                if width * height > max(_SMALL, _EMPTIEST * listed):
                    return True
    return False


def read_cells(stream: BinaryIO, file: str, names: list[str]) -> dict[str, Cells]:
    openpyxl = need("openpyxl", "xlsx", f"Reading {file}")
    import_module("openpyxl.utils.escape")
    with warnings.catch_warnings(action="ignore"):  # about features that it does not keep
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = {name: dict(_rows(openpyxl, book[name])) for name in names}
    for name, rows in sheets.items():
        grid = len(rows) * len(set().union(*rows.values()))
        if grid > max(_LARGEST, _EMPTIEST * sum(map(len, rows.values()))):
            raise Unreadable(
                f"{file}: the sheet {name!r} scatters a few values over {grid:,} cells, and the "
                f"limit for such a sheet is {_LARGEST:,}. Delete the stray cells."
            )
    return sheets


def _rows(openpyxl: Any, sheet: Any) -> Iterator[tuple[int, dict[int, Any]]]:
    def as_calamine_gives(value: Any) -> Any:
        if isinstance(value, datetime) and value.time() == time():
            return value.date()
        return openpyxl.utils.escape.unescape(value) if isinstance(value, str) else value

    sheet.reset_dimensions()  # or else every row is padded to the width that the file declares
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = {
            column: as_calamine_gives(value)
            for column, value in enumerate(values, 1)
            if value is not None and value not in openpyxl.cell.cell.ERROR_CODES
        }
        if cells:
            yield number, cells


def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
