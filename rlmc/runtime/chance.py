"""What the operators that draw rows at random share."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rlmc.runtime.spool import Spool

if TYPE_CHECKING:
    import numpy as np


def generator(seed: int, purpose: str) -> "np.random.Generator":
    """Each purpose gets its own stream, so that one draw says nothing about another."""
    import numpy as np

    digest = hashlib.blake2b(f"{seed} {purpose}".encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest))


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
