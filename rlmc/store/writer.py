"""Changes to a local store's text. The indexes catch up afterwards."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlmc.store.backend import EntryWriter, IndexedFile
from rlmc.store.database import as_bytes
from rlmc.store.entries import Entry, Id, passages_of

_SAVE_EVERY = 1.0  # seconds; the most work that a killed indexer loses, beyond its current file


class LocalWriter(EntryWriter):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._run = connection.execute
        self._saved = time.monotonic()

    def put(self, entry: Entry, origin: IndexedFile | None = None) -> Id:
        id = self._new_id() if entry.id is None else entry.id
        self.remove(id)
        path = origin.path if origin else None
        number = self._run(
            "INSERT INTO documents VALUES "
            "(NULL, ?, ?, CAST(? AS TEXT), CAST(? AS TEXT), CAST(? AS TEXT), 0)",
            (
                id,
                json.dumps(entry.fields),
                as_bytes(entry.file),
                as_bytes(entry.label),
                as_bytes(path),
            ),
        ).lastrowid
        size = 0
        for text, line, offset in passages_of(entry):
            self._run(
                "INSERT INTO passages VALUES (NULL, ?, ?, ?, CAST(? AS TEXT))",
                (number, line, offset, as_bytes(text)),
            )
            size += len(text)
        self._run("UPDATE documents SET size = ? WHERE n = ?", (size, number))
        self._count(1, size)
        self._connection.executemany(
            "INSERT OR IGNORE INTO columns VALUES (CAST(? AS TEXT), ?)",
            [(as_bytes(name), type(v).__name__) for name, v in {"id": id, **entry.fields}.items()],
        )
        return id

    def remove(self, id: Id) -> bool:
        found = self._run("SELECT n, size FROM documents WHERE id = ?", (id,)).fetchone()
        if found is None:
            return False
        number, size = found
        span = self._run(
            "SELECT min(n), max(n) FROM passages WHERE document = ?", (number,)
        ).fetchone()
        self._run("INSERT INTO removals VALUES (NULL, ?, ?)", span)
        self._run("DELETE FROM vectors WHERE passage BETWEEN ? AND ?", span)
        self._run("DELETE FROM passages WHERE n BETWEEN ? AND ?", span)
        self._run("DELETE FROM documents WHERE n = ?", (number,))
        self._count(-1, -size)
        return True

    def holder(self, id: Id) -> str | None:
        found = self._run("SELECT path FROM documents WHERE id = ?", (id,)).fetchone()
        return None if found is None else found[0] or ""

    @contextmanager
    def replacing(self, origin: IndexedFile) -> Iterator[None]:
        self._run("SAVEPOINT file")
        try:
            self.forget(origin.path)
            yield
            self.stamp(origin)
        except BaseException:
            if self._connection.in_transaction:  # a full disk has already ended it
                self._run("ROLLBACK TO file")
                self._run("RELEASE file")
            raise
        self._run("RELEASE file")
        if time.monotonic() - self._saved > _SAVE_EVERY:
            self._run("COMMIT")
            self._run("BEGIN IMMEDIATE")
            self._saved = time.monotonic()

    def stamp(self, origin: IndexedFile) -> None:
        self._run(
            "REPLACE INTO files VALUES (CAST(? AS TEXT), ?)", (as_bytes(origin.path), origin.stamp)
        )

    def forget(self, path: str) -> None:
        key = (as_bytes(path),)
        ids = self._run("SELECT id FROM documents WHERE path = CAST(? AS TEXT)", key).fetchall()
        for (id,) in ids:
            self.remove(id)
        self._run("DELETE FROM files WHERE path = CAST(? AS TEXT)", key)

    def _new_id(self) -> str:
        last = self._run("SELECT total(seq) FROM sqlite_sequence WHERE name = 'documents'")
        number = int(last.fetchone()[0]) + 1
        while self.holder(f"#{number}") is not None:
            number += 1
        return f"#{number}"

    def _count(self, documents: int, characters: int) -> None:
        self._connection.executemany(
            "UPDATE facts SET value = value + ? WHERE name = ?",
            [(documents, "documents"), (characters, "characters")],
        )
