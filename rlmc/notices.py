"""Warnings from code that knows nothing of runs, such as a reader that skips a file.

Each goes to the `rlmc` logger, and to the notes of the run that is listening.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_listener: ContextVar[tuple[list[str], set[str]] | None] = ContextVar("notes", default=None)


def notice(message: str) -> None:
    logging.getLogger("rlmc").warning(message)
    add_notes(message)


def notice_once(message: str) -> None:
    """For a notice that every row would give. Only a run that is listening hears it."""
    if (listener := _listener.get()) and message not in listener[0]:
        notice(message)


def add_notes(*messages: str) -> None:
    """For notices that were logged earlier, and hold for this run too."""
    if listener := _listener.get():
        notes, seen = listener
        for message in messages:
            if message not in seen and message not in notes:  # the set is only for speed
                notes.append(message)
            seen.add(message)


@contextmanager
def notes_to(notes: list[str]) -> Iterator[list[str]]:
    """Add the block's notices to `notes`, with those of the tasks and threads that it starts."""
    token = _listener.set((notes, set()))
    try:
        yield notes
    finally:
        _listener.reset(token)


class Memo(Generic[T]):
    """A result that is kept until its stamp changes. Each run that uses it gets its notices."""

    def __init__(self) -> None:
        self._kept: tuple[object, T, list[str]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(self, stamp: object, compute: Callable[[], T]) -> T:
        if self._kept is None or self._kept[0] != stamp:
            with notes_to([]) as notes:
                self._kept = stamp, compute(), notes
        add_notes(*self._kept[2])
        return self._kept[1]
