"""Answers by row, in SQLite. It holds no secret, no input and no failure.

Keys are hashes, so putting each reply's answers in their places would write a page for each one.
They are appended to an inbox instead, which is filed in bulk: now and then, on closing, and on
opening, for the sake of runs that were killed or are still going.
"""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rlmc.errors import Error, Refused

FILE = "answers.sqlite"
VERSION = 1
_APPLICATION = 0x726C6D63  # "rlmc"
_TABLES = (
    "CREATE TABLE tasks (id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT UNIQUE, model TEXT)",
    "CREATE TABLE answers (task INTEGER, key BLOB, answer TEXT, stored INTEGER,"
    " PRIMARY KEY (task, key)) WITHOUT ROWID",
    "CREATE TABLE inbox (task INTEGER, key BLOB, answer TEXT, stored INTEGER)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)
_KEYS_AT_ONCE = 500
_BUSY_SECONDS = 20
_INBOX_BYTES = 6_000_000


def key_of(parts: Sequence[str]) -> bytes:
    text = "\n".join(parts).encode(errors="surrogatepass")
    return hashlib.blake2b(text, digest_size=16).digest()


@dataclass(frozen=True)
class ModelSummary:
    """What the cache holds for one model."""

    model: str
    answers: int
    newest: int


class Cache:
    """With no folder it lasts for one run, and serves only to deduplicate."""

    def __init__(self, folder: Path | None, warn: Callable[[str], None] | None = None) -> None:
        """Given `warn`, a cache that breaks in use says so, and keeps new answers in memory."""
        self.path = folder / FILE if folder else None
        self._warn, self._lock = warn, threading.Lock()
        self._ids: dict[str, int] = {}
        self._unfiled: dict[str, dict[bytes, str]] = {}
        self._unfiled_bytes, self._broken = 0, False
        try:
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            self._db = _open(str(self.path or ""))
        except (OSError, sqlite3.Error) as error:
            raise Refused(self._trouble(error)) from None

    def get(self, digest: str, keys: Sequence[bytes]) -> dict[bytes, str]:
        found: dict[bytes, str] = {}
        with self._guarded():
            if unfiled := self._unfiled.get(digest):
                found = {key: unfiled[key] for key in keys if key in unfiled}
                keys = [key for key in keys if key not in found]
            task = self._id(digest)
            for at in range(0, len(keys) if task else 0, _KEYS_AT_ONCE):
                some = keys[at : at + _KEYS_AT_ONCE]
                marks = ",".join("?" * len(some))
                query = f"SELECT key, answer FROM answers WHERE task = ? AND key IN ({marks})"
                found.update(self._db.execute(query, (task, *some)))
        return found

    def put(self, digest: str, model: str, answers: Sequence[tuple[bytes, str]]) -> None:
        with self._guarded():
            self._unfiled.setdefault(digest, {}).update(answers)
            if self._broken:
                return
            with _transaction(self._db):
                if not self._id(digest):
                    self._db.execute("INSERT INTO tasks VALUES (NULL, ?, ?)", (digest, model))
                task, now = self._id(digest), int(time.time())
                rows = [(task, key, answer, now) for key, answer in answers]
                self._db.executemany("INSERT INTO inbox VALUES (?, ?, ?, ?)", rows)
            self._unfiled_bytes += sum([100 + len(answer) for _, answer in answers])
            if self._unfiled_bytes > _INBOX_BYTES:
                self._file()

    def catch_up(self) -> None:
        """See what other processes have stored since this one opened the cache."""
        with self._guarded():
            self._file()

    def holdings(self) -> list[ModelSummary]:
        query = (
            "SELECT model, count(*), max(stored) FROM answers"
            " JOIN tasks ON id = task GROUP BY model ORDER BY model"
        )
        with self._guarded():
            return [ModelSummary(*row) for row in self._db.execute(query)]

    def clear(self, model: str | None, before: float) -> int:
        """Tasks keep their ids, which another process may be using."""
        with self._guarded():
            chosen = "SELECT id FROM tasks WHERE model = coalesce(?, model)"
            query = f"DELETE FROM answers WHERE stored <= ? AND task IN ({chosen})"
            count = self._db.execute(query, (before, model)).rowcount
            self._db.execute("VACUUM")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or a run keeps the space taken
            return count

    def close(self) -> None:
        with self._lock:
            with suppress(sqlite3.Error):  # they are safe in the inbox
                self._file()
            self._db.close()

    def _file(self) -> None:
        _file_inbox(self._db)
        self._unfiled, self._unfiled_bytes = {}, 0

    def _id(self, digest: str) -> int | None:
        if digest not in self._ids:
            for (found,) in self._db.execute("SELECT id FROM tasks WHERE digest = ?", (digest,)):
                self._ids[digest] = found
        return self._ids.get(digest)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                if not self._warn:
                    raise Error(self._trouble(error)) from None
                if not self._broken:
                    self._warn(
                        f"{self._trouble(error)} This run goes on, but saves no more answers."
                    )
                # An id that was rolled back may go to another process's task.
                self._broken, self._ids = True, {}

    def _trouble(self, error: Exception) -> str:
        name = getattr(error, "sqlite_errorname", "")
        where = f"The cache {self.path}" if self.path else "The temporary cache"
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return f"{where} is damaged ({error}). Delete it, or choose another with --cache."
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return f"{where} cannot be written ({error}). Check whether the disk is full."
        return f"{where} cannot be used ({error}). Choose another with --cache, or --no-cache."


def _open(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        if _is_blank(db):
            with _transaction(db):
                for statement in _TABLES if _is_blank(db) else ():
                    db.execute(statement)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise Refused(f"{path} is not an rlmc cache. Choose another folder with --cache.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise Refused(
                f"The cache {path} has format {version}, and this rlmc reads up to {VERSION}. "
                "Upgrade rlmc, or choose another folder with --cache."
            )
        _use_write_ahead_log(db)
        _file_inbox(db)
    except (sqlite3.Error, Refused):
        db.close()
        raise
    return db


def _file_inbox(db: sqlite3.Connection) -> None:
    if db.execute("SELECT 1 FROM inbox LIMIT 1").fetchall():
        with _transaction(db):
            db.execute("REPLACE INTO answers SELECT * FROM inbox ORDER BY task, key, rowid")
            db.execute("DELETE FROM inbox")


def _is_blank(db: sqlite3.Connection) -> bool:
    return not db.execute("SELECT 1 FROM sqlite_master").fetchall()


def _use_write_ahead_log(db: sqlite3.Connection) -> None:
    """Commits then survive `kill -9` without a sync each, and readers never block a writer."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # this pragma ignores the busy timeout
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    for setting in ("synchronous = NORMAL", "cache_size = -16000"):
        db.execute(f"PRAGMA {setting}")


@contextmanager
def _transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield
