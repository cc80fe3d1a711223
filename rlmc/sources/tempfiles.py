"""Keep what can be read only once in a temporary file, so that it can be read again."""

import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from rlmc.errors import Refused
from rlmc.temporary import ScratchFolder

_folders = weakref.WeakValueDictionary[object, ScratchFolder]()


class TempFile:
    """A private file that is deleted with this object."""

    def __init__(self) -> None:
        self._folder = _scratch_folder()
        handle, name = tempfile.mkstemp(dir=self._folder.path)
        os.close(handle)
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}  # a copy reads the same file, and does not own it

    @classmethod
    def of_bytes(cls, stream: IO[bytes], name: str) -> "TempFile":
        try:
            copy = cls()
            with copy.path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        except OSError as error:
            raise _no_room(name, error) from None
        return copy

    @classmethod
    def of_batches(cls, batches: Iterable[list[Any]]) -> "TempFile":
        copy = cls()
        for batch in batches:
            try:
                copy.append(batch)
            except OSError as error:
                raise _no_room("the input", error) from None
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise Refused(f"Cannot keep a copy of the input: {error}. Pass a list.") from None
        return copy

    def append(self, batch: list[Any]) -> None:
        with self.path.open("ab") as file:
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)

    def batches(self) -> Iterator[list[Any]]:
        with self.path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)

    def items(self) -> Iterator[Any]:
        for batch in self.batches():
            yield from batch


def _scratch_folder() -> ScratchFolder:
    """They share a folder, because each folder takes an open file and there may be thousands."""
    key = os.getpid(), tempfile.gettempdir()
    if (folder := _folders.get(key)) is None or not folder.path.exists():
        folder = _folders[key] = ScratchFolder()
    return folder


def _no_room(name: str, error: OSError) -> Refused:
    return Refused(
        f"Cannot keep a copy of {name} in {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with room."
    )
