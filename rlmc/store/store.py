"""`rlmc.Store`."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.sources.source import Source
from rlmc.store.backend import Shelf, check_search, row_of
from rlmc.store.entries import Id, checked_id, entry_of
from rlmc.store.places import is_chroma, is_store

if TYPE_CHECKING:
    from rlmc.store.indexing import Indexed

Embed = Callable[[list[str]], Any]
"""From texts to their vectors, as lists or as an array."""


class Searchable:
    """What a store and a conversation have in common. Either can be a program's `P`."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._shelf.name!r})"

    def __len__(self) -> int:
        return self._shelf.totals().documents

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def search(self, query: str, k: int = 10) -> list[Row]:
        """The best `k` documents, each with its `id`, `text`, `score`, origin and own fields.

        For a document of over 4,000 characters, `text` is its best passage.
        """
        check_search(query, k)
        return self._shelf.hits(query, k, one_per_id=True)

    def get(self, id: Id) -> Row | None:
        """One document, with all of its text."""
        entry = self._shelf.find(id)
        return None if entry is None else row_of(entry)

    def close(self) -> None:
        self._shelf.close()

    def _source(self) -> Source:
        from rlmc.store.source import StoreSource

        return StoreSource(self._shelf)


class Store(Searchable):
    """Documents on disk, to be searched without being loaded.

    Args:
        path: a folder, which is made if it is new. For Chroma, `chroma://HOST:PORT/COLLECTION`
            or a `chromadb` collection.
        embeddings: True to embed however large the store is, and False for keywords alone. The
            choice is kept with the next change. Without one, up to 5 MB is embedded. For Chroma
            it may be a function from texts to vectors.
    """

    def __init__(
        self, path: "str | os.PathLike[str] | Any", *, embeddings: bool | Embed | None = None
    ) -> None:
        super().__init__(open_shelf(path, embeddings))

    def add(self, rows: Iterable[Mapping[str, Any] | str]) -> list[Id]:
        """Store rows that each have a `text`, and return their ids. A known id is replaced."""
        if isinstance(rows, str | Mapping):
            rows = [rows]
        elif hasattr(rows, "columns") or isinstance(rows, Source):  # a DataFrame, or a loaded table
            from rlmc.sources.inputs import as_source

            rows = as_source(rows).rows().read()
        elif not isinstance(rows, Iterable):
            raise Refused(f"add takes rows, not a {type(rows).__name__}. For files, use index.")
        ids: dict[Id, int] = {}
        with writable(self._shelf).writing() as writer:
            for number, row in enumerate(rows, 1):
                entry = entry_of(row, f"Row {number}")
                if entry.id in ids:
                    raise Refused(f"Rows {ids[entry.id]} and {number} share the id {entry.id!r}.")
                ids[writer.put(entry)] = number
        self._shelf.refresh()
        return list(ids)

    def index(self, *paths: str | os.PathLike[str], text_column: str = "text") -> "Indexed":
        """Bring the store level with files, folders or globs, as `rlmc index` does."""
        from rlmc.sources.options import Options
        from rlmc.store.indexing import index

        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise Refused(f"index takes each path as an argument of its own: {path!r:.60}")
        words = [os.fsdecode(path) for path in paths]
        return index(writable(self._shelf), words, Options(), text_column)

    def remove(self, *ids: Id) -> int:
        """Remove documents, and return how many of them there were."""
        given = [checked_id(id, "A document to remove") for id in ids]
        found = [entry.id for id in given if id is not None and (entry := self._shelf.find(id))]
        with writable(self._shelf).writing() as writer:
            removed = sum(writer.remove(id) for id in found if id is not None)
        self._shelf.refresh()
        return removed


def open_shelf(place: Any, embeddings: bool | Embed | None = None) -> Shelf:
    if is_chroma(place) or type(place).__module__.startswith("chromadb."):
        from rlmc.store.chroma import Chroma

        return Chroma(place, embeddings)
    from rlmc.store.local import Local

    return Local(folder_of(place), embeddings)


def folder_of(place: Any) -> Path:
    if not isinstance(place, str | os.PathLike) or not os.fspath(place):
        raise Refused(f"A store is named by the path of a folder, not by {place!r:.60}.")
    if "://" in str(place):
        raise Refused("A Chroma collection's address is chroma://HOST:PORT/COLLECTION.")
    return Path(os.path.expanduser(place))


def writable(shelf: Shelf) -> Shelf:
    if shelf.is_conversation:
        raise Refused(f"{shelf.name} is a conversation. Add to it with rlmc.Memory or rlmc chat.")
    return shelf


def source_at(word: str) -> Source | None:
    """The store that a path or an address names, as a program's input."""
    if is_chroma(word) or is_store(Path(os.path.expanduser(word))):
        return Store(word)._source()
    return None
