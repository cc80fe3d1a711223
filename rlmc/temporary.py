"""Temporary files, and the atomic write that is built on them.

A process holds a lock on each of its temporary files. The system frees the lock however the
process ends, so the next one to work in that folder can tell what is stale, and deletes it.
"""

import os
import secrets
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NAMES = f".rlmc-{'[0-9a-f]' * 12}.tmp"


class Draft:
    """A file in the making, which takes its real name only when it is whole."""

    def __init__(self, folder: Path, mode: int = 0o666) -> None:
        _sweep(folder)
        while True:
            self.path = folder / f".rlmc-{secrets.token_hex(6)}.tmp"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
            self.file: BinaryIO = os.fdopen(os.open(self.path, flags, mode), "wb")
            self.discard = weakref.finalize(self, _discard, self.path, self.file, os.getpid())
            with suppress(OSError):  # some file systems have no locks
                _lock(self.file, wait=True)
            if self.path.exists():  # another process may have swept it before it was locked
                return
            self.discard()

    def publish(self, path: Path, durable: bool = True) -> None:
        """`durable` waits for the disk, so that a power cut leaves the old file or the new."""
        self.file.flush()
        if durable:
            os.fsync(self.file.fileno())
        if sys.platform == "win32":  # which cannot rename an open file
            self.file.close()
        os.replace(self.path, os.path.realpath(path))


class ScratchFolder:
    """A private folder that is deleted with this object, or at the end of a `with` block."""

    def __init__(self, parent: Path | None = None) -> None:
        self._claim = Draft(parent or Path(tempfile.gettempdir()), 0o600)
        self.path = self._claim.path.with_suffix("")
        self.path.mkdir(0o700)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *error: object) -> None:
        self._claim.discard()


def draft_of(path: Path, mode: int = 0o666) -> Draft:
    """A link stays a link, and a file that is replaced keeps its permissions."""
    draft = Draft(Path(os.path.realpath(path)).parent, mode)
    with suppress(OSError):  # it is new, or its file system has no modes
        shutil.copymode(path, draft.path)
    return draft


@contextmanager
def atomic_write(path: Path, mode: int = 0o666, durable: bool = True) -> Iterator[BinaryIO]:
    """A reader sees the old file or the whole new one. An error leaves the old one."""
    draft = draft_of(path, mode)
    try:
        yield draft.file
        draft.publish(path, durable)
    finally:
        draft.discard()


def _discard(path: Path, file: BinaryIO, process: int) -> None:
    if process == os.getpid():  # a forked child leaves its parent's files alone
        shutil.rmtree(path.with_suffix(""), ignore_errors=True)
        with suppress(OSError):  # closing tries once more to write what did not fit
            file.close()
        with suppress(OSError):
            path.unlink()


def _sweep(folder: Path) -> None:
    for path in folder.glob(_NAMES):
        with suppress(OSError):  # it is in use, or another user's
            if sys.platform == "win32":  # which cannot delete an open file
                path.unlink()
            elif path.is_file():
                with path.open("ab") as file:
                    _lock(file, wait=False)
                    path.unlink()
            shutil.rmtree(path.with_suffix(""))


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
