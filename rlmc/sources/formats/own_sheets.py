"""Sheets that rlmc wrote. Their header and types are known, so nothing has to be guessed.

A workbook's custom properties hold a mark for each such header. A sheet whose first row has been
changed no longer has its mark, and is read like anyone's.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any

from rlmc.ir.rows import Row
from rlmc.sources.records import table_of
from rlmc.sources.source import Table

Rows = Callable[[], Iterable[tuple[int, list[Any]]]]
"""Gives each row's number and values."""

MARK = "rlmc-sheet-1"  # with the version of the layout
CONTINUED = re.compile(r" \(cont\. \d+\)\Z")


def continued(name: str, part: int) -> str:
    """The name of a column or a sheet that takes what did not fit in the one before it."""
    return f"{name} (cont. {part})" if part > 1 else name


def mark_of(header: Sequence[Any]) -> str:
    return f"{MARK}-{hashlib.sha256(ascii(list(header)).encode()).hexdigest()[:16]}"


def table(header: list[str], rows: Rows) -> Table:
    """Text that was too long for a cell is joined up again."""
    names: list[str] = []
    for name in header:
        goes_on = names and CONTINUED.search(name) and CONTINUED.sub("", name) == names[-1]
        names.append(names[-1] if goes_on else name)

    def body() -> Iterator[tuple[int, list[Any]]]:
        return ((n, values) for n, values in rows() if n > 1 and any(v != "" for v in values))

    def cells() -> Iterator[Row]:
        for _, values in body():
            row: Row = dict.fromkeys(names)
            for name, value in zip(names, values, strict=False):
                if value != "":
                    whole = type(value) is float and value.is_integer() and abs(value) < 1e15
                    value = int(value) if whole else value
                    row[name] = value if row[name] is None else f"{row[name]}{value}"
            yield row

    # The library gives midnight as a bare date.
    timed = {name for row in cells() for name, value in row.items() if type(value) is datetime}

    def read() -> Iterator[Row]:
        for row in cells():
            days = (name for name in timed if type(row[name]) is date)
            yield row | {name: datetime.combine(row[name], time()) for name in days}

    return replace(table_of(read, columns=names), lines=lambda: (number for number, _ in body()))
