"""What a store holds: entries, each cut into the passages that search ranks."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.sources.document import line_ends
from rlmc.sources.encoding import encodable
from rlmc.sources.records import plain
from rlmc.sources.sentences import sentence_marks

Id = str | int

PAGES = "rlmc_pages"
"""The field in which an entry keeps the offsets of its pages. Users never see it."""
LONGEST_UNCUT = 4000
"""A text up to this many characters is one passage, so a hit on it shows all of it."""
PASSAGE = 1500
_BREAKS = ("\n\n", "\r\n\r\n", "\n", ". ", "。", "? ", "! ", "\r")


@dataclass(frozen=True)
class Entry:
    """One document. Its text comes in blocks, so it need not fit in memory."""

    id: Id | None
    blocks: Iterable[str]
    fields: Row = field(default_factory=dict)
    file: str | None = None
    label: str = ""
    """Searched along with each passage, but no part of the text."""

    @property
    def pages(self) -> Sequence[int]:
        """The offset at which each page starts."""
        return list(self.fields.get(PAGES) or ())


class Passage(NamedTuple):
    text: str
    line: int
    offset: int


def passages_of(entry: Entry) -> Iterator[Passage]:
    """The entry's passages: at least one, and joined they are exactly its text."""
    line, offset = 1, 0
    for text in _pieces(entry.blocks):
        yield Passage(text, line, offset)
        line += line_ends(text)
        offset += len(text)


def _pieces(blocks: Iterable[str]) -> Iterator[str]:
    rest, longest = "", LONGEST_UNCUT
    for block in blocks:
        rest += block
        start = 0
        while len(rest) - start > longest:
            end = _break(rest, start)
            yield rest[start:end]
            start, longest = end, PASSAGE
        rest = rest[start:]
    yield rest


def _break(text: str, start: int) -> int:
    """The best place to end a passage, in its second half."""
    end = start + PASSAGE
    for mark in chain(_BREAKS, sentence_marks(), " "):
        found = text.rfind(mark, start + PASSAGE // 2, end)
        if found >= 0:
            end = found + len(mark)
            break
    return end + 1 if text[end - 1 : end + 1] == "\r\n" else end


def entry_of(row: object, where: str) -> Entry:
    """Check a row that a user gave. `where` names it in messages."""
    if isinstance(row, str):
        return Entry(None, [row])
    row = row if isinstance(row, Mapping) else plain(row)
    if not isinstance(row, Mapping):
        raise Refused(f"{where} is a {type(row).__name__}, not a dict with a 'text'.")
    if "text" not in row:
        raise Refused(f"{where} has no 'text'. It has: {', '.join(map(str, row)) or 'nothing'}.")
    text = row["text"] if isinstance(row["text"], str) else plain(row["text"])
    text = "" if text is None else text
    if not isinstance(text, str):
        raise Refused(f"{where} has the text {text!r:.40}, which is not a string.")
    fields = {str(name): value for name, value in row.items() if name not in ("id", "text", PAGES)}
    return Entry(checked_id(row.get("id"), where), [text], _storable(fields))


def visible_fields(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in columns.items() if name != PAGES}


def checked_id(id: object, where: str) -> Id | None:
    if isinstance(id, Integral) and not isinstance(id, bool):
        return int(id) if abs(int(id)) < 2**63 else str(id)
    if id is None or (isinstance(id, str) and id and id == encodable(id)):
        return id
    raise Refused(f"{where} has the id {id!r}. An id is a whole number or a non-empty string.")


def _storable(fields: Row) -> Row:
    """The fields as JSON will give them back: a date, for one, becomes its ISO text."""
    stored: Row = json.loads(encode(plain(fields))) if fields else {}
    return stored
