"""Rows set aside in a temporary SQLite database, which spills to disk as it grows."""

import dataclasses
import enum
import io
import pickle
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from types import BuiltinMethodType, MethodType
from typing import Any
from uuid import UUID

import pydantic

from rlmc.ir.values import unwrapped
from rlmc.runtime.outcomes import Missing
from rlmc.sources.placed import PlacedText

ITEMS_IN_MEMORY = 20_000
_LONG_TEXT, _SHARED_TEXTS = 1000, 64
_COPIED = (date, time, timedelta, tzinfo, Decimal, UUID, PurePath, enum.Enum, pydantic.BaseModel)


class Spool:
    """Items under keys, read back by key or in the order of their keys."""

    def __init__(self, width: int = 1, shares_texts: bool = False) -> None:
        """With `shares_texts`, a long text that neighbouring items share is written once."""
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._keys = [f"k{number}" for number in range(width)]
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8000;"
            f"CREATE TABLE items ({', '.join(self._keys)}, item);"
            "CREATE TABLE texts (text); BEGIN;"
        )
        self._shares_texts = shares_texts
        self._number_of = lru_cache(_SHARED_TEXTS)(self._write_text)
        self._text_of = lru_cache(_SHARED_TEXTS)(self._read_text)
        self._indexed = False
        self._kept: dict[int, Any] = {}
        self._recent: dict[Any, list[Any]] = {}
        self._held = 0

    def add(self, entries: Iterable[tuple[Sequence[Any], Any]]) -> None:
        insert = f"INSERT INTO items VALUES ({'?, ' * len(self._keys)}?)"
        self._db.executemany(insert, [(*keys, self._dump(item)) for keys, item in entries])

    def __iter__(self) -> Iterator[Any]:
        """In the order in which they were added."""
        return self._items(self._db.execute("SELECT item FROM items ORDER BY rowid"))

    def get(self, key: Any) -> Iterator[Any]:
        return self._items(self._by_key("SELECT item FROM items WHERE k0 = ? ORDER BY rowid", key))

    def pieces(self, key: Any) -> Iterator[list[Any]]:
        """`get`, in lists, for a spool that is complete. Recent keys are served from memory."""
        if key in self._recent:
            yield self._recent[key]
            return
        items = self.get(key)
        piece = list(islice(items, ITEMS_IN_MEMORY))
        if len(piece) < ITEMS_IN_MEMORY:
            self._held += len(piece) + 1
            if self._held > ITEMS_IN_MEMORY:
                self._recent, self._held = {}, len(piece) + 1
            self._recent[key] = piece
        while piece:
            yield piece
            piece = list(islice(items, ITEMS_IN_MEMORY))

    def remove(self, key: Any) -> None:
        self._by_key("DELETE FROM items WHERE k0 = ?", key)

    def has(self, key: Any) -> bool:
        return bool(self._by_key("SELECT 1 FROM items WHERE k0 = ? LIMIT 1", key).fetchall())

    def keys(self) -> Iterator[Any]:
        """In first-seen order."""
        found = self._by_key("SELECT k0 FROM items GROUP BY k0 ORDER BY min(rowid)")
        return (key for (key,) in found)

    def ordered(self, descending: Sequence[bool]) -> Iterator[Any]:
        directions = zip(self._keys, descending, strict=True)
        order = "".join(f"{key} {'DESC' if down else ''} NULLS LAST, " for key, down in directions)
        return self._items(self._db.execute(f"SELECT item FROM items ORDER BY {order}rowid"))

    def close(self) -> None:
        self._db.close()

    def _by_key(self, query: str, *values: Any) -> sqlite3.Cursor:
        if not self._indexed:
            self._db.execute("CREATE INDEX by_key ON items (k0)")
            self._indexed = True
        return self._db.execute(query, values)

    def _dump(self, item: Any) -> bytes:
        file = io.BytesIO()
        pickler = _SharingPickler if self._shares_texts else _Pickler
        pickler(file, self._kept, self._number_of).dump(item)
        return file.getvalue()

    def _write_text(self, text: str) -> int | None:
        return self._db.execute("INSERT INTO texts VALUES (?)", (pickle.dumps(text),)).lastrowid

    def _read_text(self, number: int) -> Any:
        [(blob,)] = self._db.execute("SELECT text FROM texts WHERE rowid = ?", (number,))
        return pickle.loads(blob)

    def _items(self, found: sqlite3.Cursor) -> Iterator[Any]:
        for (blob,) in found:
            if self._kept or self._shares_texts:
                yield _Unpickler(io.BytesIO(blob), self._kept, self._text_of).load()
            else:
                yield pickle.loads(blob)


class SpilledList:
    """Items on disk, read back in order or by position."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self.size = spool, 0

    def add(self, items: list[Any]) -> None:
        self._spool.add(((at,), item) for at, item in enumerate(items, self.size))
        self.size += len(items)

    def at(self, positions: Iterable[int]) -> Iterator[Any]:
        return (item for position in positions for item in self._spool.get(int(position)))

    def __iter__(self) -> Iterator[Any]:
        return iter(self._spool)


class SpilledDict:
    """Its first keys are in memory, and any more on disk."""

    def __init__(self, spool: Spool) -> None:
        self._first: dict[Any, Any] = {}
        self._spool = spool

    def get(self, key: Any, default: Any) -> Any:
        if key in self._first or len(self._first) < ITEMS_IN_MEMORY:
            return self._first.get(key, default)
        return [default, *self._spool.get(key)][-1]

    def __setitem__(self, key: Any, value: Any) -> None:
        if key in self._first or len(self._first) < ITEMS_IN_MEMORY:
            self._first[key] = value
        else:
            self._spool.remove(key)
            self._spool.add([((key,), value)])


def sort_key(value: Any) -> tuple[Any, Any]:
    """Two SQLite values that order as `value` does. The second tells huge integers apart."""
    value = unwrapped(value)
    if value is None or value != value:
        return None, None
    if isinstance(value, str):
        return value.encode(errors="surrogatepass"), 0
    if isinstance(value, date):
        if getattr(value, "tzinfo", None):
            return value.timestamp(), 0  # type: ignore[attr-defined]
        return value.isoformat(), 0
    if isinstance(value, time) and not value.tzinfo:
        return value.isoformat(), 0
    if isinstance(value, timedelta):
        return value.total_seconds(), 0
    if isinstance(value, int):
        return float(value), float(value - int(float(value)))
    if isinstance(value, float | Decimal):
        return float(value), 0
    raise TypeError(f"cannot sort by {value!r:.60}")


def _is_copied(value: Any) -> bool:
    """A failure is not, since one that is read twice must be known for the same."""
    if isinstance(value, BuiltinMethodType | MethodType):  # such as the one that remakes a zone
        return isinstance(value.__self__, type)
    is_record = dataclasses.is_dataclass(type(value)) and not isinstance(value, Missing)
    return is_record or isinstance(value, (*_COPIED, PlacedText))


def _kept_object(number: int) -> Any:
    """A name for the pickle to call. The unpickler puts the spool's own look-up in its place."""


class _Pickler(pickle.Pickler):
    """A program's own classes cannot be imported by name, so they stay in memory."""

    def __init__(
        self, file: io.BytesIO, kept: dict[int, Any], number_of: Callable[[str], Any]
    ) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._kept, self._number_of = kept, number_of

    def reducer_override(self, value: Any) -> Any:
        if value is _kept_object or _is_copied(value):
            return NotImplemented
        self._kept[id(value)] = value
        return _kept_object, (id(value),)


class _SharingPickler(_Pickler):
    def persistent_id(self, value: Any) -> Any:
        return self._number_of(value) if type(value) is str and len(value) > _LONG_TEXT else None


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: io.BytesIO, kept: dict[int, Any], text_of: Callable[[int], Any]
    ) -> None:
        super().__init__(file)
        self._kept, self._text_of = kept, text_of

    def persistent_load(self, number: int) -> Any:
        return self._text_of(number)

    def find_class(self, module: str, name: str) -> Any:
        is_kept = name == _kept_object.__name__
        return self._kept.__getitem__ if is_kept else super().find_class(module, name)
