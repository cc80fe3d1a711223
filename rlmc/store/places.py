"""How a store is recognised without opening it."""

import os
from pathlib import Path

from rlmc.sources.paths import STORE_FILE

_CHROMA = ("chroma://", "chroma+https://")


def is_store(path: Path) -> bool:
    return os.path.isfile(path / STORE_FILE)


def is_chroma(location: object) -> bool:
    return isinstance(location, str) and location.startswith(_CHROMA)
