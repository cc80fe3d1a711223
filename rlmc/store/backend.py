"""What a store needs from the place that holds its entries: a folder, or a Chroma collection."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlmc.errors import Refused
from rlmc.ir.rows import Row, Schema
from rlmc.store.entries import Entry, Id, Passage, encodable

Progress = Callable[[str, int, int], None]
"""Told the stage of indexing, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


class Totals(NamedTuple):
    documents: int
    characters: int


@dataclass(frozen=True)
class Origin:
    """A file that was indexed, and how it looked then."""

    path: str
    stamp: str


class Writer(ABC):
    @abstractmethod
    def put(self, entry: Entry, origin: Origin | None = None) -> Id:
        """Add an entry, in place of any with the same id."""

    @abstractmethod
    def remove(self, id: Id) -> bool: ...

    @abstractmethod
    def holder(self, id: Id) -> str | None:
        """The path that this id came from: "" if from no file, and None if it is free."""

    @abstractmethod
    def replacing(self, origin: Origin) -> AbstractContextManager[None]:
        """The entries put inside the block become the file's. On an error the old ones stay."""

    @abstractmethod
    def stamp(self, origin: Origin) -> None:
        """Note a new stamp for a file whose content is the same."""

    @abstractmethod
    def forget(self, path: str) -> None:
        """Remove a file's entries."""


class Shelf(ABC):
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
    def writing(self) -> AbstractContextManager[Writer]: ...

    @abstractmethod
    def refresh(self, progress: Progress = silent, rebuild: bool = False) -> None:
        """Bring the indexes level with the text."""

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """Every entry, in the order added. Read each one's blocks before taking the next."""

    @abstractmethod
    def entry(self, id: Id) -> Entry | None: ...

    @abstractmethod
    def hits(self, query: str, k: int, one_per_id: bool) -> list[Row]:
        """The best passages, best first."""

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
    return {"id": entry.id, "text": "".join(entry.blocks), "file": entry.file} | entry.fields


def hit(entry: Entry, passage: Passage, score: float) -> Row:
    """An entry's own fields win over its origin, as they may say where it first came from."""
    origin = {"file": entry.file, "line": passage.line, "offset": passage.offset}
    own = {"id": entry.id, "text": passage.text, "score": round(score, 6)}
    return own | origin | beside_score(entry.fields) | own


def beside_score(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Make way for a hit's score, so that a user's own is neither lost nor mistaken for it."""
    return {"given_score" if name == "score" else name: value for name, value in columns.items()}


def column_type(seen: set[str]) -> Any:
    """The annotation for a column, from the names of its values' types."""
    kinds = seen - {"NoneType"} or {"str"}
    if kinds == {"int", "float"}:
        return float
    return next((kind for kind in (str, int, float, bool) if kinds == {kind.__name__}), Any)


def check_search(query: object, k: object) -> None:
    if not isinstance(query, str):
        raise Refused(f"A query is a string, not {type(query).__name__}.")
    if isinstance(k, bool) or not isinstance(k, int) or k < 0:
        raise Refused(f"k is how many hits to return, so it cannot be {k!r}.")
