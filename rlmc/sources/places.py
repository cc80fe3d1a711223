"""Where a row's text stands in its source."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rlmc.ir.columns import PLACE as PLACE
from rlmc.ir.rows import Row, Schema
from rlmc.sources.document import LINE_END, Document, line_ends


@dataclass(frozen=True)
class Place:
    """The start of a text. A field is None where it has no meaning, as `line` for a table's row."""

    file: str | None = None
    page: int | None = None
    line: int | None = None
    offset: int | None = None
    breaks: tuple[int, ...] = ()
    """The index in the text at which each later page starts."""

    def at(self, text: str, index: int) -> "Place":
        """The place of `text[index:]`, given that this is the place of `text`."""
        turned = bisect_right(self.breaks, index)
        return Place(
            self.file,
            None if self.page is None else self.page + turned,
            None if self.line is None else self.line + line_ends(text[:index]),
            None if self.offset is None else self.offset + index,
            tuple(start - index for start in self.breaks[turned:]),
        )


def text_origins(has_pages: bool) -> Schema:
    return {"page": int, PLACE: Place} if has_pages else {PLACE: Place}


def placed(
    document: Document, rows: Iterator[Row], origins: Collection[str], around: int = 0
) -> Iterator[Row]:
    """Add `page` or PLACE, as `origins` asks. A row may start `around` lines above its `line`."""
    if "page" not in origins and PLACE not in origins:
        return rows

    def widened(row: Row) -> Row:
        above = min(around, row["line"] - document.line)
        text = row["text"] or ""
        place = place_of(text, row["file"], row["line"] - above, row["offset"], document.pages)
        lead = max((end.end() for end in islice(LINE_END.finditer(text), above)), default=0)
        found = {"page": place.at(text, lead).page if lead else place.page, PLACE: place}
        return row | {name: value for name, value in found.items() if name in origins}

    return map(widened, rows)


def place_of(text: str, file: str | None, line: int, offset: int, pages: Sequence[int]) -> Place:
    """`pages` holds the offset at which each page of the document starts."""
    page, last = bisect_right(pages, offset), bisect_right(pages, offset + len(text) - 1)
    breaks = tuple(start - offset for start in pages[page:last])
    return Place(file, page or None, line, offset, breaks)
