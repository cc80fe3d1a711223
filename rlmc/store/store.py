"""`rlmc.Store`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.sources.options import ReadOptions
from rlmc.sources.source import Source
from rlmc.sources.values import Items
from rlmc.store.addresses import is_chroma, names_a_store
from rlmc.store.backend import Backend, Embed, Progress, Totals, check_search, row_of, silent
from rlmc.store.entries import Id, checked_id, entry_of
from rlmc.store.indexing import Indexed, take_files


class Searchable:
    """What a store and a conversation have in common. Either can be a program's `P`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._backend.name!r})"

    def __len__(self) -> int:
        return self._backend.totals().documents

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def search(self, query: str, k: int = 10) -> list[Row]:
        """The best `k` documents, each with its `id`, `text`, `score`, origin and own fields.

        For a document of over 4,000 characters, `text` is its best passage.

        >>> store = Store("pets", embeddings=False)
        >>> _ = store.add([{"id": "a", "text": "Cats purr."}, {"id": "b", "text": "Dogs bark."}])
        >>> [hit["id"] for hit in store.search("barking")]
        ['b']
        """
        return search(self, query, k, passages=False)

    def get(self, id: Id) -> Row | None:
        """One document, with all of its text, or None if there is none with that id.

        >>> store = Store("pets", embeddings=False)
        >>> _ = store.add({"id": 7, "text": "Cats purr.", "year": 2024})
        >>> store.get(7)
        {'id': 7, 'text': 'Cats purr.', 'file': None, 'year': 2024}
        """
        entry = self._backend.find(id)
        return None if entry is None else row_of(entry)

    def close(self) -> None:
        """Release the files. Leaving a `with` block does the same.

        >>> Store("pets").close()
        """
        self._backend.close()

    def _source(self) -> Source:
        from rlmc.store.source import StoreSource

        return StoreSource(self._backend)


class Store(Searchable):
    """Documents on disk, to be searched without being loaded.

    Args:
        path: a folder, which is made if it is new. For Chroma, `chroma://HOST:PORT/COLLECTION`
            or a `chromadb` collection.
        embeddings: True to embed however large the store is, and False for keywords alone. The
            choice is kept with the next change. Without one, up to 5 MB is embedded. For Chroma
            it may be a function from texts to vectors.

    Threads may share a store, and take turns to write. It can be a program's input:

    >>> import rlmc
    >>> with rlmc.Store("notes", embeddings=False) as store:
    ...     _ = store.add(["Cats purr.", "Dogs bark."])
    ...     rlmc.run(lambda P: P.search("cat").select("text"), store).value
    [{'text': 'Cats purr.'}]
    """

    def __init__(
        self, path: "str | os.PathLike[str] | Any", *, embeddings: bool | Embed | None = None
    ) -> None:
        super().__init__(open_backend(path, embeddings))

    def add(self, rows: Iterable[Mapping[str, Any] | str]) -> list[Id]:
        """Store rows that each have a `text`, and return their ids. A known id is replaced.

        >>> Store("new", embeddings=False).add([{"id": "a", "text": "Cats purr."}, "Dogs bark."])
        ['a', '#2']
        """
        if isinstance(rows, str | Mapping):
            rows = [rows]
        elif table := rows if isinstance(rows, Source) else Items.of_frame(rows):
            rows = table.rows().read()
        elif not isinstance(rows, Iterable):
            raise Refused(f"add takes rows, not a {type(rows).__name__}. For files, use index.")
        ids: dict[Id, int] = {}
        with writable(self._backend).writing() as writer:
            for number, row in enumerate(rows, 1):
                entry = entry_of(row, f"Row {number}")
                if entry.id in ids:
                    raise Refused(f"Rows {ids[entry.id]} and {number} share the id {entry.id!r}.")
                ids[writer.put(entry)] = number
        self._backend.refresh()
        return list(ids)

    def index(self, *paths: str | os.PathLike[str], text_column: str = "text") -> Indexed:
        """Take in new and changed files, and drop deleted ones, as `rlmc index` does.

        Each path is a file, a folder or a glob. A table with `text_column` is a document a row.

        >>> _ = Path("cats.txt").write_text("Cats purr.")
        >>> Store("indexed", embeddings=False).index("cats.txt")
        Indexed(added=1, changed=0, unchanged=0, removed=0, failed={})
        """
        for path in paths:
            if not isinstance(path, str | os.PathLike):
                raise Refused(f"index takes each path as an argument of its own: {path!r:.60}")
        words = [os.fsdecode(path) for path in paths]
        writable(self._backend)
        return update(self, words, ReadOptions(), text_column)

    def remove(self, *ids: Id) -> int:
        """Remove documents, and return how many of them there were.

        >>> store = Store("pets", embeddings=False)
        >>> store.remove(*store.add(["Cats purr."]), "no such id")
        1
        """
        given = [checked_id(id, "A document to remove") for id in ids]
        found = [entry.id for id in given if id is not None and (entry := self._backend.find(id))]
        with writable(self._backend).writing() as writer:
            removed = sum(writer.remove(id) for id in found if id is not None)
        self._backend.refresh()
        return removed


def search(store: Searchable, query: str, k: int, passages: bool) -> list[Row]:
    """For `Store.search` and `rlmc search`. With `passages`, a document may have several hits."""
    check_search(query, k)
    return store._backend.hits(query, k, one_per_id=not passages)


def update(
    store: Store,
    words: list[str],
    options: ReadOptions,
    text_column: str,
    progress: Progress = silent,
    rebuild: bool = False,
) -> Indexed:
    """For `Store.index` and `rlmc index`. A conversation takes no files, but may be rebuilt."""
    backend = writable(store._backend) if words else store._backend
    indexed = take_files(backend, words, options, text_column, progress)
    backend.refresh(progress, rebuild)
    return indexed


def totals(store: Store) -> Totals:
    return store._backend.totals()


def open_backend(place: Any, embeddings: bool | Embed | None = None) -> Backend:
    if is_chroma(place) or type(place).__module__.startswith("chromadb."):
        from rlmc.store.chroma import ChromaBackend

        return ChromaBackend(place, embeddings)
    from rlmc.store.local import LocalBackend

    return LocalBackend(folder_of(place), embeddings)


def folder_of(place: Any) -> Path:
    if not isinstance(place, str | os.PathLike) or not os.fspath(place):
        raise Refused(f"A store is named by the path of a folder, not by {place!r:.60}.")
    if "://" in str(place):
        raise Refused("A Chroma collection's address is chroma://HOST:PORT/COLLECTION.")
    return Path(os.path.expanduser(place))


def writable(backend: Backend) -> Backend:
    if backend.is_conversation:
        raise Refused(f"{backend.name} is a conversation. Add to it with rlmc.Memory or rlmc chat.")
    return backend


def source_at(word: str) -> Source | None:
    """The store that a path or an address names, as a program's input."""
    return Store(word)._source() if names_a_store(word) else None
