"""Write a review's sheet, but never over a file that holds someone's work."""

import codecs
import hashlib
import os
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, BinaryIO

from rlmc.errors import Error, Refused
from rlmc.ir.rows import Row, Schema
from rlmc.labels.targets import Target
from rlmc.phrases import headline
from rlmc.reviews import guide
from rlmc.sinks import Kind, check_writable, open_writer
from rlmc.sinks.text import Csv
from rlmc.sinks.workbook import Workbook
from rlmc.sources.extras import need

_DIGESTS = "sheets-1"  # a folder in the cache, with the version of its layout
_CHOICES = "choices"
_SHADE = "#FFF6D6"
_GUIDE_WIDTH, _GUIDE_CHARACTERS, _LINE_HEIGHT = 420, 52, 19  # pixels, characters a line, pixels


class SheetFile:
    """Making one refuses a file that cannot be written, so make it before anything is spent."""

    def __init__(self, path: str | os.PathLike[str], cache: Path | None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise Refused(f"out is a file's name, not {path!r:.100}.")
        self.path = Path(os.path.expanduser(path))
        self._digests = cache and cache / _DIGESTS
        check_writable(self.path)
        if obstacle := self._obstacle():
            raise Refused(obstacle)

    def write(
        self, rows: Sequence[Row], columns: Sequence[str], labels: Mapping[str, Target]
    ) -> None:
        formats: dict[str, Kind] = {
            ".csv": _MarkedCsv,
            ".xlsx": partial(_GuidedBook, labels=labels),
        }
        if format := formats.get(self.path.suffix.lower()):
            rows = [row | {name: guide.cell_of(row[name]) for name in labels} for row in rows]
        with open_writer(self.path, dict.fromkeys(columns, Any), format) as writer:
            writer.write(list(rows))
            if obstacle := self._obstacle():  # the run may have taken a while
                raise Error(obstacle)
        # Without the mark, the sheet counts as edited, so it is never replaced.
        with suppress(OSError):
            if mark := self._mark():
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()

    def _mark(self) -> Path | None:
        """An empty file, named by the sheet's digest, says that rlmc wrote just these bytes."""
        with self.path.open("rb") as file:
            return self._digests and self._digests / hashlib.file_digest(file, "sha256").hexdigest()

    def _obstacle(self) -> str | None:
        if not self.path.exists():
            return None
        locks = (f"~${self.path.name}", f".~lock.{self.path.name}#")  # Excel's and LibreOffice's
        if any((self.path.parent / lock).exists() for lock in locks):
            return f"{self.path} is open in a spreadsheet program. Close it, or name another file."
        with suppress(OSError):
            if not self.path.stat().st_size or ((mark := self._mark()) and mark.exists()):
                return None
        return (
            f"{self.path} may hold someone's corrections, so it is not replaced. Name another "
            "file, or delete it first."
        )


class _MarkedCsv(Csv):
    """Without a byte order mark, Excel does not read a CSV file as UTF-8."""

    def __init__(self, file: BinaryIO, schema: Schema) -> None:
        super().__init__(file, schema)
        file.write(codecs.BOM_UTF8)


class _GuidedBook(Workbook):
    """Its labels are shaded and have drop-down lists, and a note beside them says what to do."""

    def __init__(self, file: BinaryIO, schema: Schema, labels: Mapping[str, Target]) -> None:
        super().__init__(file, schema)
        self._labels, self._only.fits_rows = labels, True

    def write(self, rows: list[Row]) -> None:
        super().write(rows)
        for name, target in self._labels.items():  # so that the widest choice fits
            for choice in guide.choices(target):
                self._only.columns[name].see(choice)

    def annotate(self, book: Any) -> None:
        sheet = self._only
        [page, *_], lists = book.worksheets(), book.add_worksheet(_CHOICES)
        lists.hide()
        _list_choices(lists, [guide.choices(target) for target in self._labels.values()])
        shade, at = book.add_format({"bg_color": _SHADE}), 0
        for name, column in sheet.columns.items():
            if target := self._labels.get(name):
                cells = 1, at, max(1, sheet.count), at
                page.conditional_format(
                    *cells, {"type": "formula", "criteria": "=1", "format": shade}
                )
                page.data_validation(*cells, _validation(target, list(self._labels).index(name)))
            at += column.cells
        text = "\n\n".join(guide.paragraphs(self._labels))
        lines = sum(len(textwrap.wrap(each, _GUIDE_CHARACTERS)) or 1 for each in text.split("\n"))
        box = {"width": _GUIDE_WIDTH, "height": (lines + 1) * _LINE_HEIGHT, "object_position": 3}
        page.insert_textbox(1, at, text, box | {"x_offset": 24, "y_offset": 6})


def _list_choices(page: Any, columns: Sequence[Sequence[Any]]) -> None:
    """A list that is spelt out can have only 255 characters and no comma, so each gets a column."""
    for row, choices in enumerate(zip_longest(*columns)):
        for at, choice in enumerate(choices):
            (page.write_string if isinstance(choice, str) else page.write)(row, at, choice)


def _validation(target: Target, column: int) -> dict[str, Any]:
    hint = {"input_message": headline(target.task.instruction, 120)}
    if not (choices := guide.choices(target)):
        return {"validate": "any", **hint}
    cells = need("xlsxwriter.utility", "xlsx", "Writing a workbook").xl_range_abs
    source = f"={_CHOICES}!{cells(0, column, len(choices) - 1, column)}"
    refusal = "Choose an answer from the list, or leave the cell empty."
    return {"validate": "list", "source": source, "error_message": refusal, **hint}
