"""A store's SQLite file: its layout, its format version, and who may write to it."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlmc.errors import Error, Refused
from rlmc.sources.paths import STORE_FILE

FORMAT = 1
TIMEOUT = 5.0  # seconds to wait for another writer
_APPLICATION = int.from_bytes(b"rlms")
_turns = weakref.WeakValueDictionary[object, threading.RLock]()  # one for each open store
_registering = threading.Lock()

# AUTOINCREMENT never reuses a number, so an index is up to date once it has seen the highest
# passage and the highest removal. `id` has no type, so that 7 and "7" each stay what they are.
_LAYOUT = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS documents (
    n INTEGER PRIMARY KEY AUTOINCREMENT, id NOT NULL UNIQUE, fields TEXT NOT NULL,
    file TEXT, label TEXT NOT NULL, path TEXT, size INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS documents_by_path ON documents (path) WHERE path IS NOT NULL;
CREATE TABLE IF NOT EXISTS passages (
    n INTEGER PRIMARY KEY AUTOINCREMENT, document INTEGER NOT NULL,
    line INTEGER NOT NULL, offset INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS passages_by_document ON passages (document);
CREATE TABLE IF NOT EXISTS removals (
    n INTEGER PRIMARY KEY AUTOINCREMENT, first INTEGER NOT NULL, last INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS vectors (passage INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS columns (name TEXT, type TEXT, UNIQUE (name, type));
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value);
INSERT OR IGNORE INTO facts VALUES
    ('documents', 0), ('characters', 0), ('embeddings', NULL), ('identity', hex(randomblob(8))),
    ('kind', '{{kind}}');
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def as_bytes(text: str | None) -> bytes | None:
    """Bound with CAST(? AS TEXT), this keeps any Python string, lone surrogates included."""
    return None if text is None else text.encode("utf-8", "surrogatepass")


class Locked(Refused):
    """Another writer has the store."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"The store {folder} is locked: another process is writing to it. "
            "Try again when that has finished."
        )


class SharedConnection:
    """A connection that any thread may query."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._reading = threading.RLock()
        self._reader = self._connect()

    def all(self, sql: str, *values: Any) -> list[Any]:
        with self._reading:
            try:
                return self._reader.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise _explained(error, self.folder) from None

    def one(self, sql: str, *values: Any) -> Any:
        return self.all(sql, *values)[0][0]

    def stream(self, sql: str, *values: Any) -> Iterator[Any]:
        try:
            cursor = self._reader.execute(sql, values)
            # Delegating to the cursor itself would close it, perhaps after its connection.
            yield from iter(cursor.fetchone, None)
        except sqlite3.DatabaseError as error:
            raise _explained(error, self.folder) from None

    def close(self) -> None:
        self._reader.close()

    def _connect(self) -> sqlite3.Connection:
        try:
            connection = sqlite3.connect(
                self.folder / STORE_FILE,
                timeout=TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.DatabaseError as error:
            raise _explained(error, self.folder) from None
        connection.text_factory = lambda data: data.decode("utf-8", "surrogatepass")
        weakref.finalize(self, connection.close)
        return connection


class Database(SharedConnection):
    """Any number of readers, and one writer at a time, in any threads and processes."""

    def __init__(self, folder: Path, kind: str) -> None:
        """`kind` is what the store will hold, if it is new."""
        _make_folder(folder)
        super().__init__(folder)
        self._lock = FileLock(folder / "lock")
        with _registering:
            self._turn = _turns.setdefault((os.getpid(), folder.resolve()), threading.RLock())
        self._writer = self._connect()
        try:
            self._check_format(kind)
        except Error:
            self.close()
            raise

    def fact(self, name: str) -> Any:
        return self.one("SELECT value FROM facts WHERE name = ?", name)

    def highest(self, table: str) -> int:
        """The highest number that the table has ever given out."""
        return int(self.one("SELECT total(seq) FROM sqlite_sequence WHERE name = ?", table))

    def snapshot(self) -> closing[SharedConnection]:
        """A connection of its own, for a long read that must not hold back the others."""
        return closing(SharedConnection(self.folder))

    @contextmanager
    def locked(self, timeout: float | None = None) -> Iterator[None]:
        """Be the only writer. The system frees the lock when a process dies.

        This process's threads wait their turn, for as long as it takes unless `timeout` is given.
        """
        if not self._turn.acquire(timeout=timeout or -1):
            raise Locked(self.folder)
        with ExitStack() as held:
            held.callback(self._turn.release)
            try:
                held.enter_context(self._lock.acquire(timeout=timeout or TIMEOUT))
            except Timeout:
                raise Locked(self.folder) from None
            except OSError as error:
                raise Refused(f"The store {self.folder} cannot be written to: {error}") from None
            try:
                yield
            except sqlite3.DatabaseError as error:
                raise _explained(error, self.folder) from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.locked(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def close(self) -> None:
        super().close()
        self._writer.close()

    def _check_format(self, kind: str) -> None:
        [(tables, application, version)] = self.all(
            "SELECT (SELECT count(*) FROM sqlite_master), * "
            "FROM pragma_application_id, pragma_user_version"
        )
        if not (tables or application or version):
            with self.locked():
                # Large pages waste less room between passages.
                self._writer.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;")
                self._writer.executescript(_LAYOUT.format(kind=kind))
        elif application != _APPLICATION:
            raise Refused(f"{self.folder} is not a store: another program wrote its {STORE_FILE}.")
        elif version > FORMAT:
            raise Refused(
                f"The store {self.folder} has format {version}, from a newer rlmc. "
                f"This one reads format {FORMAT}: upgrade rlmc to open it."
            )


def _explained(error: sqlite3.DatabaseError, folder: Path) -> Error:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Locked(folder)
    if code.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
        return Refused(
            f"{folder} is not a store, or its {STORE_FILE} is damaged ({error}). "
            "Restore it from a copy, or index into a new folder."
        )
    return Error(f"The store {folder} cannot be used: {error}")


def _make_folder(folder: Path) -> None:
    """Make the folder, unless that would put a store among someone's files."""
    if folder.exists() and not folder.is_dir():
        raise Refused(f"{folder} is a file, not a store. A store is a folder that rlmc makes.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        occupied = any(not path.name.startswith(".") for path in folder.iterdir())
    except OSError as error:
        raise Refused(f"A store cannot be made at {folder}: {error.strerror}.") from None
    if occupied and not (folder / STORE_FILE).exists():
        raise Refused(
            f"{folder} is not a store, and holds other files. Name a new or empty folder."
        )
