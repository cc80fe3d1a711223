"""Make a table of rows of text cells, from a CSV file, a sheet or a page."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.sources.formats.columns import ColumnSurvey, Parser
from rlmc.sources.formats.header import Record, column_names, find_header, used_width
from rlmc.sources.options import ReadOptions, option
from rlmc.sources.records import batched
from rlmc.sources.source import Table

SAMPLE = 200
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|合计)\W*", re.IGNORECASE)
EMPTY = Table({}, lambda: iter(()), 0)


@dataclass
class Grid:
    name: str
    options: ReadOptions
    records: Callable[[], Iterator[Record]]
    """Every row that is not blank."""
    delimiter: str | None = None
    notices: list[str] = field(default_factory=list)
    numbers: Sequence[int] = ()
    """The columns' numbers in the file, if the records leave some out."""

    def table(self, as_text: frozenset[str]) -> Table:
        """Read every row once. The columns in `as_text` stay text.

        Only a second reading is given any, so it does not repeat the first one's notices.
        """
        sample = list(islice(self.records(), SAMPLE))
        if not sample:
            return EMPTY
        self._find_header(sample)
        columns, count = self._survey()
        names = column_names(self.header, len(columns), self.numbers)
        named = [bool(cell.strip()) for cell in self.header] + [False] * len(columns)
        parsers = self._parsers(names, columns, as_text)
        kept = {
            place: parsers[place]
            for place, column in enumerate(columns)
            if column.filled or named[place]
        }
        for message in [] if as_text else self.notices:
            notice(message)
        schema = {names[place]: parser.kind for place, parser in kept.items()}
        read = partial(self._rows, list(schema), kept, len(columns))
        return Table(schema, read, count, lines=self._lines, is_inferred=True)

    def _find_header(self, sample: list[Record]) -> None:
        given = self.options.header
        self.line, self.header = 0, list[str]()
        if given is None:
            place = find_header(self.name, sample)
            self.line, self.header = sample[place]
            if place:
                self.notices.append(
                    f"{self.name}: line {self.line} is the header, and the text above it is "
                    f"left out. To choose another line, pass {option('header', sample[0][0])}."
                )
        elif given:
            self.line, self.header = next((r for r in self.records() if r[0] >= given), (0, []))
            if self.line != given:
                raise Refused(f"{self.name}: no row starts on line {given}, the given header.")

    def _body(self) -> Iterator[list[Record]]:
        return batched(record for record in self.records() if record[0] > self.line)

    def _lines(self) -> Iterator[int]:
        records = (record for records in self._body() for record in records)
        return (line for line, cells in records if not self._repeats_header(cells))

    def _survey(self) -> tuple[list[ColumnSurvey], int]:
        columns = [ColumnSurvey() for _ in self.header]
        count, short, repeats = 0, _RowCount(), _RowCount()
        named, last = used_width(self.header), (0, [""])
        for records in self._body():
            rows, last = [], records[-1]
            for line, cells in records:
                if len(cells) > len(columns):
                    self._widen(columns, line, cells)
                elif len(cells) < named:
                    short.add(line)
                if self._repeats_header(cells):
                    repeats.add(line)
                else:
                    if cells[0] in self.header and self.options.header is None:
                        self._check_order(line, cells)
                    rows.append(cells)
            count += len(rows)
            for column, values in zip(columns, _columns(rows, len(columns)), strict=False):
                column.see(values)
        self.notices += short.notices(self.name, "too few cells, so the last columns hold None")
        self.notices += repeats.notices(self.name, "the header over again, which is left out")
        if count > 1 and _TOTAL.fullmatch(next(filter(None, map(str.strip, last[1])))):
            self.notices.append(
                f"{self.name}, line {last[0]} looks like a total, and is read as a row like any "
                "other. To leave it out, use where(...)."
            )
        return columns, count

    def _widen(self, columns: list[ColumnSurvey], line: int, cells: list[str]) -> None:
        width = used_width(cells)
        if width > len(columns) and self.header and self.delimiter:
            raise Refused(
                f"{self.name}, line {line} has {width} cells, but the header on line {self.line} "
                f"has {len(self.header)}. Put quotes around cells that hold {self.delimiter!r}. "
                f"If the header is on another line, pass its number, as in "
                f"{option('header', line)}. If the delimiter is another, name it, as in "
                f"{option('delimiter', ';' if self.delimiter == ',' else ',')}."
            )
        columns += [ColumnSurvey() for _ in range(width - len(columns))]

    def _repeats_header(self, cells: list[str]) -> bool:
        """As happens when files are put end to end."""
        return cells == self.header and len(cells) > 1 and self.options.header is None

    def _check_order(self, line: int, cells: list[str]) -> None:
        if len(set(self.header) - {""}) > 1 and sorted(cells) == sorted(self.header):
            raise Refused(
                f"{self.name}, line {line} has the header's names in another order. If a second "
                "table starts there, save it as a file of its own. If it is a row, pass "
                f"{option('header', self.line)}."
            )

    def _parsers(
        self, names: list[str], columns: list[ColumnSurvey], as_text: frozenset[str]
    ) -> list[Parser]:
        given = self.options.decimal
        # One column with 1,5 in it shows what 1,234 means in another.
        evident = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
        if self.delimiter in (",", None):  # here 1.234 is a fraction, whatever text cells hold
            evident = {"."} if evident == {"."} else set()
        marks = {given} if given else evident or {".", ","}
        parsers = []
        for name, column in zip(names, columns, strict=True):
            parser = column.parser(marks, self.delimiter, bool(given))
            if parser.doubt:
                self.notices.append(
                    f"{self.name}: the column {name!r} stays text, because {parser.doubt}"
                )
            parsers.append(Parser(str) if name in as_text else parser)
        return parsers

    def _rows(self, names: list[str], parsers: dict[int, Parser], width: int) -> Iterator[Row]:
        for records in self._body():
            rows = [cells for _, cells in records]
            if self.header in rows:
                rows = [cells for cells in rows if not self._repeats_header(cells)]
            if cells := _columns(rows, width):
                columns = [_parsed(cells[place], parser.parse) for place, parser in parsers.items()]
                yield from map(dict, map(partial(zip, names), zip(*columns, strict=True)))


@dataclass
class _RowCount:
    count: int = 0
    first: int = 0

    def add(self, line: int) -> None:
        self.count, self.first = self.count + 1, self.first or line

    def notices(self, name: str, what: str) -> list[str]:
        rows, verb = counted(self.count, "row"), "has" if self.count == 1 else "have"
        return [f"{name}: {rows}, from line {self.first}, {verb} {what}."] if self.count else []


def _columns(rows: list[list[str]], width: int) -> list[tuple[str, ...]]:
    if min(map(len, rows), default=width) < width:
        rows = [row + [""] * (width - len(row)) for row in rows]
    return list(zip(*rows, strict=False))


def _parsed(cells: tuple[str, ...], parse: Callable[[str], Any] | None) -> list[Any]:
    if parse is None:
        return [str(cell) or None for cell in cells]
    return [parse(cell) if cell.strip() else None for cell in cells]
