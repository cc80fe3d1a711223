"""What a store needs from the place that holds its entries: a folder, or a Chroma collection."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.sources.encoding import encodable
from rlmc.sources.places import PLACE, place_of
from rlmc.sources.search import beside_score
from rlmc.store.entries import Entry, Id, Passage, visible_fields

Embed = Callable[[list[str]], Any]
"""From texts to their vectors, as lists or as an array."""
Progress = Callable[[str, int, int], None]
"""Told the stage of indexing, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


class Totals(NamedTuple):
    documents: int
    characters: int


@dataclass(frozen=True)
class IndexedFile:
    """A file that was indexed, and its stamp at that time."""

    path: str
    stamp: str


class EntryWriter(ABC):
    @abstractmethod
    def put(self, entry: Entry, origin: IndexedFile | None = None) -> Id:
        """Add an entry, in place of any with the same id."""

    @abstractmethod
    def remove(self, id: Id) -> bool: ...

    @abstractmethod
    def holder(self, id: Id) -> str | None:
        """The path that this id came from: "" if from no file, and None if it is free."""

    @abstractmethod
    def replacing(self, origin: IndexedFile) -> AbstractContextManager[None]:
        """Entries put inside the block replace the file's. On an error the old ones stay."""

    @abstractmethod
    def stamp(self, origin: IndexedFile) -> None:
        """Note a new stamp for a file whose content is the same."""

    @abstractmethod
    def forget(self, path: str) -> None:
        """Remove a file's entries."""


class Backend(ABC):
    name: str
    is_conversation = False

    @abstractmethod
    def totals(self) -> Totals: ...

    @abstractmethod
    def columns(self) -> Schema:
        """The types of `id` and of the entries' fields."""

    @abstractmethod
    def stamps(self) -> dict[str, str]:
        """The stamp of each indexed file, by path."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[EntryWriter]: ...

    @abstractmethod
    def refresh(self, progress: Progress = silent, rebuild: bool = False) -> None:
        """Bring the indexes up to date with the text."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Every entry, in the order added. Read each one's blocks before taking the next."""

    @abstractmethod
    def entry(self, id: Id) -> Entry | None: ...

    @abstractmethod
    def placed_hits(self, query: str, k: int, one_per_id: bool) -> list[Row]:
        """The best passages, best first, each with its Place."""

    def hits(self, query: str, k: int, one_per_id: bool) -> list[Row]:
        found = self.placed_hits(query, k, one_per_id)
        return [{name: value for name, value in row.items() if name != PLACE} for row in found]

    @abstractmethod
    def close(self) -> None: ...

    def find(self, id: object) -> Entry | None:
        """An id that was typed, or written by a model, may have lost its type: 7 finds "7"."""
        word = encodable(str(id))
        forms: list[Id] = [word]
        if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", word) and abs(int(word)) < 2**63:
            forms.insert(1 if isinstance(id, str) else 0, int(word))
        return next(filter(None, map(self.entry, forms)), None) if word else None


def row_of(entry: Entry) -> Row:
    return {"id": entry.id, "text": "".join(entry.blocks), "file": entry.file} | visible_fields(
        entry.fields
    )


def hit_row(entry: Entry, passage: Passage, score: float) -> Row:
    """An entry's own fields win over its origin, as they may say where it first came from."""
    origin: Row = {"file": entry.file, "line": passage.line, "offset": passage.offset}
    own = {"id": entry.id, "text": passage.text, "score": round(score, 6)}
    place = place_of(passage.text, entry.file, passage.line, passage.offset, entry.pages)
    origin |= {"page": place.page, PLACE: place} if place.page else {PLACE: place}
    return own | origin | beside_score(visible_fields(entry.fields)) | own


def schema_of(types: Iterable[tuple[str, str]]) -> Schema:
    """From the name of a column and the name of a value's type, for each value."""
    seen: dict[str, set[str]] = {"id": set()}
    for column, kind in types:
        seen.setdefault(column, set()).add(kind)
    return {column: _column_type(kinds) for column, kinds in seen.items()}


def _column_type(seen: set[str]) -> Any:
    kinds = seen - {"NoneType"} or {"str"}
    if kinds == {"int", "float"}:
        return float
    return next((kind for kind in (str, int, float, bool) if kinds == {kind.__name__}), Any)


def check_search(query: object, k: object) -> None:
    if not isinstance(query, str):
        raise Refused(f"A query is a string, not {type(query).__name__}.")
    if isinstance(k, bool) or not isinstance(k, int) or k < 0:
        raise Refused(f"k is how many hits to return, so it cannot be {k!r}.")
