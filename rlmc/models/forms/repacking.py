"""Pack the same rows again and again, so that no two of them share a request twice.

A row whose text sways its pack can then spoil at most one of any other row's votes.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from random import Random

from rlmc.models.forms.base import Form, Item, Parts


def widest_pack(form: Form, rows: float) -> int:
    """A pack's rows must part for the next vote, which takes as many packs as it has rows."""
    return min(form.rows, math.ceil(math.sqrt(max(1, rows))))


class Repacker:
    def __init__(self, form: Form, items: Sequence[Parts], seed: int) -> None:
        """`items` are those that are still to be asked about."""
        first = next(form.packs([Item(item) for item in items[: form.rows]]), ())
        self._size, self._seed = min(len(first), widest_pack(form, len(items))), seed
        self._packs: dict[Parts, list[int]] = defaultdict(list)
        """The numbers of the packs that each item has been in."""
        self._places: dict[Parts, float] = {}
        """How far into its first pack each item stood, from 0 to 1."""
        self._count = 0

    def packs(self, items: Sequence[Parts], turn: float) -> list[list[Parts]]:
        """Each item moves a share of its pack, `turn`, from the place where it first stood."""
        packs: list[list[Parts]] = []
        # Sets of the new packs, as bits: the full ones, and those that hold a row of an old pack.
        full, holding = 0, defaultdict[int, int](int)
        for item in Random(f"{self._seed} {turn}").sample(items, len(items)):
            barred = full
            for old in self._packs[item]:
                barred |= holding[old]
            bit = ~barred & (barred + 1)  # the lowest that is not set
            if (at := bit.bit_length() - 1) == len(packs):
                packs.append([])
            packs[at].append(item)
            full |= bit if len(packs[at]) >= self._size else 0
            for old in self._packs[item]:
                holding[old] |= bit
            self._packs[item].append(self._count + at)
        self._count += len(packs)
        for pack in packs:
            for at, item in enumerate(pack):
                self._places.setdefault(item, (at / len(pack) - turn) % 1)
            pack.sort(key=lambda item: (self._places[item] + turn + 1e-9) % 1)
        return packs


def shuffled_pairs(pairs: Sequence[Parts], seed: str) -> list[Parts]:
    """Each side in a new order, so that other rows meet in a block. A left row's stay together."""
    rng = Random(seed)
    order = {row: rng.random() for row in dict.fromkeys(row for pair in pairs for row in pair)}
    return sorted(pairs, key=lambda pair: (order[pair[0]], order[pair[1]]))
