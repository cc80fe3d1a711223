"""How a store is recognised without opening it."""

import os
from pathlib import Path

from rlmc.sources.paths import STORE_FILE

_CHROMA = ("chroma://", "chroma+https://")


def is_store(path: Path) -> bool:
    return os.path.isfile(path / STORE_FILE)


def is_chroma(location: object) -> bool:
    return isinstance(location, str) and location.startswith(_CHROMA)


def names_a_store(word: str) -> bool:
    """Whether it is a Chroma address, or the path of a store that exists."""
    return is_chroma(word) or is_store(Path(os.path.expanduser(word)))
