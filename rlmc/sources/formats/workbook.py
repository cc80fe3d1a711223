"""Excel and OpenDocument workbooks, through calamine."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

from rlmc.errors import Refused, unknown
from rlmc.notices import notice
from rlmc.sources.document import blocks_of
from rlmc.sources.extras import need
from rlmc.sources.file import File
from rlmc.sources.formats import own_sheets, sparse
from rlmc.sources.formats.archives import open_zip, parsing
from rlmc.sources.formats.columns import TypedCell
from rlmc.sources.formats.grid import EMPTY, Grid
from rlmc.sources.formats.header import Record
from rlmc.sources.options import option
from rlmc.sources.source import Table

_PROPERTIES = "docProps/custom.xml"


class Sheet(NamedTuple):
    height: int
    width: int
    rows: own_sheets.Rows
    columns: Sequence[int] = ()
    """The columns' numbers, if the empty ones are left out."""
    own_header: list[str] | None = None
    """The names of the columns, if rlmc wrote the sheet."""


def table(file: File, as_text: frozenset[str]) -> Table:
    sheets = _sheets(file)
    if not sheets:
        return EMPTY
    tables = [
        name
        for name, sheet in sheets.items()
        if min(sheet.height, sheet.width) > 1 or sheet.own_header
    ]
    name, *rivals = tables or sheets
    if rivals:
        raise Refused(
            f"{file.name}: it is unclear which sheet to read: {', '.join(sheets)}. "
            f"Name it, as in {option('sheet', name)}."
        )
    if not as_text and (others := [other for other in sheets if other != name]):
        notice(
            f"{file.name}: only the sheet {name!r} is read, as the others hold one row or column. "
            f"To read another, pass {option('sheet', others[0])}."
        )
    sheet = sheets[name]
    if sheet.own_header and file.options.header is None and not as_text:
        return own_sheets.table(sheet.own_header, sheet.rows)
    records = partial(_records, sheet, file.options.decimal)
    return Grid(file.name, file.options, records, numbers=sheet.columns).table(as_text)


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
        if is_zip and (damaged := (archive := open_zip(file, stream)).testzip()):
            raise ValueError(f"its part {damaged} is damaged")
        marks = archive.read(_PROPERTIES) if is_zip and _PROPERTIES in archive.namelist() else b""
        stream.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(stream)
        names = [
            about.name
            for about in book.sheets_metadata
            if about.visible == calamine.SheetVisibleEnum.Visible
            and about.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        if wanted is not None:
            at = book.sheet_names.index(_sheet_name(file, book.sheet_names, wanted))
            later = book.sheet_names[at + 1 :] if own_sheets.MARK.encode() in marks else []
            names = [book.sheet_names[at], *takewhile(own_sheets.CONTINUED.search, later)]
        if is_zip and sparse.is_sparse(stream):
            cells = sparse.read_cells(stream, file.name, names)
            sheets = {name: _compact(rows) for name, rows in cells.items()}
        else:
            sheets = {name: _dense(book.get_sheet_by_name(name)) for name in names}
    return _recognised({n: s for n, s in sheets.items() if next(_records(s), None)}, marks)


def _recognised(sheets: dict[str, Sheet], marks: bytes) -> dict[str, Sheet]:
    """Note which sheets rlmc wrote, and join up those that it had to split."""
    found: dict[str, Sheet] = {}
    for name, sheet in sheets.items():
        _, header = next(iter(sheet.rows()))
        if own_sheets.mark_of(header).encode() in marks:
            start = found.get(own_sheets.CONTINUED.sub("", name))
            if start and start.own_header == header:
                found[own_sheets.CONTINUED.sub("", name)] = _concatenated(start, sheet)
                continue
            sheet = sheet._replace(own_header=header)
        found[name] = sheet
    return found


def _concatenated(start: Sheet, rest: Sheet) -> Sheet:
    return start._replace(rows=lambda: chain(start.rows(), islice(rest.rows(), 1, None)))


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
        cells = [value if type(value) is str else _cell_text(value, decimal) for value in values]
        if any(map(str.strip, cells)):
            yield number, cells


def _cell_text(value: Any, decimal: str | None) -> str:
    """Cells take the same path as a CSV file's, so titles and mixed columns are treated alike."""
    if type(value) in (int, float):
        whole = abs(value) < 2**53 and value == int(value)
        return str(int(value) if whole else value).replace(".", decimal or ".")
    cell = TypedCell(value)
    cell.value = value
    return cell
