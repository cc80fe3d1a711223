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


class Spool:
    """A private file that is deleted with this object."""

    def __init__(self) -> None:
        handle, name = tempfile.mkstemp(prefix="rlmc-")
        os.close(handle)
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    @classmethod
    def of_bytes(cls, stream: IO[bytes], name: str) -> "Spool":
        try:
            spool = cls()
            with spool.path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        except OSError as error:
            raise _no_room(name, error) from None
        return spool

    @classmethod
    def of_batches(cls, batches: Iterable[list[Any]]) -> "Spool":
        spool = cls()
        for batch in batches:
            try:
                spool.append(batch)
            except OSError as error:
                raise _no_room("the input", error) from None
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise Refused(f"Cannot keep a copy of the input: {error}. Pass a list.") from None
        return spool

    def append(self, batch: list[Any]) -> None:
        with self.path.open("ab") as file:
            pickle.dump(batch, file, pickle.HIGHEST_PROTOCOL)

    def batches(self) -> Iterator[list[Any]]:
        with self.path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)


def _no_room(name: str, error: OSError) -> Refused:
    return Refused(
        f"Cannot keep a copy of {name} in {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with room."
    )
