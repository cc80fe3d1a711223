"""A labelled table in memory, as a person or a spreadsheet saved it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rlmc.inputs import as_source
from rlmc.ir.rows import Row, Schema
from rlmc.labels.cells import Cells
from rlmc.notices import notes_to
from rlmc.sinks.text import unguarded
from rlmc.sources.files import Files
from rlmc.sources.formats import read_table
from rlmc.sources.formats.own_sheets import CONTINUED


@dataclass(frozen=True)
class LabelledTable:
    schema: Schema
    rows: Sequence[Row]
    """As `P.rows()` gives them, without the apostrophes that guard a CSV file's text."""
    cells: Sequence[Row]
    """The same, except that cells whose types had to be inferred are text, as in the file."""
    name: str = ""
    """The file's, if it is one file."""
    lines: Sequence[int] = ()
    """Where each row starts in that file, if its format has lines."""
    is_inferred: bool = False
    """Whether the text 7 and the number 7 look the same in it."""
    _columns: dict[str, Cells] = field(default_factory=dict)

    def column(self, name: str) -> Cells:
        if name not in self._columns:
            self._columns[name] = Cells([row.get(name) for row in self.cells], self.is_inferred)
        return self._columns[name]

    def place(self, *positions: int) -> str:
        """Such as "review.csv, lines 2 and 9", or "row 1" of a list."""
        *others, last = [f"{self.lines[at] if self.lines else at + 1}" for at in positions]
        unit = ("line" if self.lines else "row") + ("s" if others else "")
        numbers = f"{', '.join(others)} and {last}" if others else last
        return ", ".join(filter(None, [self.name, f"{unit} {numbers}"]))


def read(given: Any) -> LabelledTable:
    source = as_source(given)
    table = source.rows()
    rows = list(table.read())
    if not (isinstance(source, Files) and len(source.files) == 1):
        return LabelledTable(table.schema, rows, rows)
    [file] = source.files
    # The file was read once already, so its notices would be repeats.
    with notes_to([]):
        found = read_table(file)
        cells = (
            list(read_table(file, frozenset(table.schema)).read()) if found.is_inferred else rows
        )
    if file.format in ("csv", "text"):
        rows, cells = list(map(_unguarded, rows)), list(map(_unguarded, cells))
    schema, rows = _with_whole_texts(table.schema, rows)
    _, cells = _with_whole_texts(table.schema, cells)
    lines = list(found.lines()) if found.lines else []
    return LabelledTable(schema, rows, cells, file.name, lines, found.is_inferred)


def _unguarded(row: Row) -> Row:
    return {name: unguarded(cell) if type(cell) is str else cell for name, cell in row.items()}


def _with_whole_texts(schema: Schema, rows: list[Row]) -> tuple[Schema, list[Row]]:
    """A workbook's reader joins up long text, but not once a column of remarks has been added."""
    starts = {name: CONTINUED.sub("", name) for name in schema}
    rests = {name: start for name, start in starts.items() if start != name and start in schema}
    if not rests:
        return schema, rows
    joined = [{name: cell for name, cell in row.items() if name not in rests} for row in rows]
    for whole, row in zip(joined, rows, strict=True):
        for rest, start in rests.items():
            if row[rest] is not None:
                whole[start] = f"{whole[start] or ''}{row[rest]}"
    return {name: kind for name, kind in schema.items() if name not in rests}, joined
