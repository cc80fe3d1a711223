"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rlmc.errors import Refused, unknown
from rlmc.sources.document import blocks_of
from rlmc.sources.extras import need
from rlmc.sources.file import File
from rlmc.sources.formats import sparse
from rlmc.sources.formats.archives import open_zip, parsing
from rlmc.sources.formats.columns import TypedCell
from rlmc.sources.formats.grid import EMPTY, Grid
from rlmc.sources.formats.header import Record
from rlmc.sources.options import option
from rlmc.sources.source import Table


class Sheet(NamedTuple):
    height: int
    width: int
    rows: Callable[[], Iterable[tuple[int, list[Any]]]]
    """Each row's number and values."""
    columns: Sequence[int] = ()
    """The columns' numbers, if the empty ones are left out."""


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
    grid.numbers = sheets[name].columns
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


def _sheets(file: File) -> dict[str, Sheet]:
    """The sheet that was asked for, or else the visible ones that hold something."""
    calamine = need("python_calamine", "xlsx", f"Reading {file.name}")
    wanted = file.options.sheet
    with parsing(file, "a workbook") as stream:
        is_zip = file.head().startswith(b"PK")
        # calamine unpacks for itself, so the sizes that the archive states are checked first.
        if is_zip and (damaged := open_zip(file, stream).testzip()):
            raise ValueError(f"its part {damaged} is damaged")
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = [
            about.name
            for about in book.sheets_metadata
            if about.visible == calamine.SheetVisibleEnum.Visible
            and about.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        names = names if wanted is None else [_sheet_name(file, book.sheet_names, wanted)]
        if is_zip and sparse.is_sparse(stream):
            cells = sparse.read_cells(stream, file.name, names)
            sheets = {name: _compact(rows) for name, rows in cells.items()}
        else:
            sheets = {name: _dense(book.get_sheet_by_name(name)) for name in names}
    return {name: sheet for name, sheet in sheets.items() if next(_records(sheet), None)}


def _sheet_name(file: File, names: list[str], wanted: str | int) -> str:
    if isinstance(wanted, str) and wanted in names:
        return wanted
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if found := numbered.get(str(wanted).lstrip("0")):
        return found
    raise Refused(f"{file.name}: {unknown('sheet', str(wanted), names)}")


def _dense(sheet: Any) -> Sheet:
    return Sheet(
        sheet.height, sheet.width, lambda: enumerate(sheet.iter_rows(), 1) if sheet.start else ()
    )


def _compact(rows: sparse.Cells) -> Sheet:
    columns = sorted(set().union(*rows.values()))

    def filled() -> Iterator[tuple[int, list[Any]]]:
        return ((n, [cells.get(column, "") for column in columns]) for n, cells in rows.items())

    return Sheet(len(rows), len(columns), filled, columns)


def _records(sheet: Sheet, decimal: str | None = None) -> Iterator[Record]:
    for number, values in sheet.rows():
        cells = [value if type(value) is str else _shown(value, decimal) for value in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _shown(value: Any, decimal: str | None) -> str:
    """Cells take the same path as a CSV file's, so titles and mixed columns are treated alike."""
    if type(value) in (int, float):
        whole = abs(value) < 2**53 and value == int(value)
        return str(int(value) if whole else value).replace(".", decimal or ".")
    cell = TypedCell(value)
    cell.value = value
    return cell
