"""Text that knows its place, so that a quote from it can be given one.

The place goes wherever the value goes, through any select, join or sort. Whatever is computed from
it is a plain `str` again, so a place can be lost, but it cannot be wrong.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, TypeVar

from rlmc.ir.columns import PLACE
from rlmc.ir.quotes import replacing
from rlmc.ir.rows import Row
from rlmc.sources.chunks import chunk_rows
from rlmc.sources.document import Document, blocks_of
from rlmc.sources.places import Place

T = TypeVar("T")


class PlacedText(str):
    __slots__ = ("place",)
    place: Place

    def __new__(cls, text: str, place: Place) -> Self:
        made = super().__new__(cls, text)
        made.place = place
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return PlacedText, (str(self), self.place)


def with_places(row: Row, keep: bool) -> Row:
    """A scan's row, whose PLACE is that of its `text`, or else of every cell of a table."""
    place, row = row[PLACE], row if keep else {n: v for n, v in row.items() if n != PLACE}
    if place.offset is None:
        cells: Row = replacing(row, str, lambda cell: _cell(cell, place))
        return cells
    return row | {"text": PlacedText(row["text"], place)} if row.get("text") else row


def _cell(text: str, place: Place) -> str:
    return PlacedText(text, place) if type(text) is str else text


def excerpt(whole: str, start: int, end: int) -> str:
    """`whole[start:end]`, with its place if the whole has one."""
    if not isinstance(whole, PlacedText):
        return whole[start:end]
    return _placed(whole[start:end], whole.place.at(whole, start))


def chunks_of(text: str, tokens: int, overlap: int, start: Place) -> Iterator[tuple[str, Place]]:
    """Each chunk and its place, given that of the text."""
    for chunk in chunk_rows(Document(None, blocks_of(text)), tokens, overlap, None):
        words, own = chunk["text"], getattr(text, "place", None)
        yield _placed(words, _moved(own, chunk)) if own else words, _moved(start, chunk)


def _moved(start: Place, chunk: Row) -> Place:
    # Lines are counted as the text is cut, since counting for each chunk is quadratic.
    line = start.line and start.line + chunk["line"] - 1
    return replace(replace(start, line=None).at("", chunk["offset"]), line=line)


def _placed(text: str, place: Place) -> PlacedText:
    breaks = tuple(at for at in place.breaks if at < len(text))
    return PlacedText(text, replace(place, breaks=breaks))


def without_places(rows: T) -> T:
    """A row, or several, as they leave rlmc."""
    plain: T = replacing(rows, PlacedText, str)
    return plain
