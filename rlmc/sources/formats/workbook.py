"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.sources.document import blocks_of
from rlmc.sources.extras import need
from rlmc.sources.file import File
from rlmc.sources.formats.columns import Typed
from rlmc.sources.formats.grid import EMPTY, Grid
from rlmc.sources.formats.header import Record
from rlmc.sources.options import option
from rlmc.sources.source import Table


def table(file: File, as_text: frozenset[str]) -> Table:
    sheets = _sheets(file)
    if not sheets:
        return EMPTY
    tables = [name for name, sheet in sheets.items() if min(sheet.height, sheet.width) > 1]
    name, *rivals = tables or sheets
    if rivals:
        raise Refused(
            f"{file.name}: it is unclear which sheet to read: {', '.join(sheets)}. "
            f"Name it, as in {option('sheet', name)}."
        )
    grid = Grid(file.name, file.options, partial(_records, sheets[name], file.options.decimal))
    if others := [other for other in sheets if other != name]:
        grid.notices.append(
            f"{file.name}: only the sheet {name!r} is read, as the others hold one row or column. "
            f"To read another, pass {option('sheet', others[0])}."
        )
    return grid.table(as_text)


def text(file: File) -> Iterator[str]:
    """Cells between tabs, under their sheet's name if there are several sheets."""
    sheets = _sheets(file)
    for name, sheet in sheets.items():
        if len(sheets) > 1:
            yield f"# {name}\n"
        for _, cells in _records(sheet):
            yield from blocks_of("\t".join(cells).rstrip("\t") + "\n")


def _sheets(file: File) -> dict[str, Any]:
    """The sheet that was asked for, or else the visible ones that hold something."""
    calamine = need("python_calamine", "xlsx", f"Reading {file.name}")
    wanted = file.options.sheet
    try:
        with file.open() as stream:
            book = calamine.CalamineWorkbook.from_filelike(stream)
        if wanted is not None:
            name = _sheet_name(file, book.sheet_names, wanted)
            return {name: book.get_sheet_by_name(name)}
        sheets = {
            about.name: book.get_sheet_by_name(about.name)
            for about in book.sheets_metadata
            if about.visible == calamine.SheetVisibleEnum.Visible
            and about.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except calamine.CalamineError as error:
        raise Refused(
            f"Cannot read {file.name} as a workbook: {error}. Save it again, without a password."
        ) from None
    return {name: sheet for name, sheet in sheets.items() if next(_records(sheet), None)}


def _sheet_name(file: File, names: list[str], wanted: str | int) -> str:
    if isinstance(wanted, str) and wanted in names:
        return wanted
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise Refused(f"{file.name}: {unknown('sheet', str(wanted), names)}")


def _records(sheet: Any, decimal: str | None = None) -> Iterator[Record]:
    if sheet.start is None:
        return
    for number, values in enumerate(sheet.iter_rows(), 1):
        cells = [value if type(value) is str else _shown(value, decimal) for value in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _shown(value: Any, decimal: str | None) -> str:
    """Cells take the same path as a CSV file's, so titles and mixed columns are treated alike."""
    if type(value) in (int, float):
        whole = abs(value) < 2**53 and value == int(value)
        return str(int(value) if whole else value).replace(".", decimal or ".")
    cell = Typed(value)
    cell.value = value
    return cell
