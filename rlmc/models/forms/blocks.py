"""Gather left rows that are paired with the same right rows, so that those are sent once."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from rlmc.models.forms.base import Parts

_LOOKAHEAD = 500  # strips for each right row, or one that all want would take quadratic time

Admits = Callable[[set[str], set[str], Parts], bool]
"""Whether a block with these left and right rows may take one more strip."""


def blocks(strips: Sequence[Parts], admits: Admits) -> Iterator[list[int]]:
    """The positions of each block's strips. A strip is a left row, and then its right rows.

    A block grows by the strip that has the largest share of its right rows there already.
    """
    wanting: dict[str, dict[int, None]] = defaultdict(dict)
    for number, strip in enumerate(strips):
        for part in strip[1:]:
            wanting[part][number] = None
    free = set(range(len(strips)))

    def grow(seed: int) -> list[int]:
        block: list[int] = []
        left: set[str] = set()
        right: set[str] = set()
        shared: dict[int, int] = defaultdict(int)
        best = [(0.0, seed)]
        following = (number for number in range(seed, len(strips)) if number in free)
        while (number := heapq.heappop(best)[1] if best else next(following, None)) is not None:
            if number not in free:
                continue
            strip = strips[number]
            if block and not admits(left, right, strip):
                break
            free.remove(number)
            for part in strip[1:]:
                wanting[part].pop(number, None)
            block.append(number)
            new = set(strip[1:]) - right
            left.add(strip[0])
            right |= new
            touched = [other for part in new for other in islice(wanting[part], _LOOKAHEAD)]
            for other in touched:
                shared[other] += 1
            for other in set(touched):
                heapq.heappush(best, (-shared[other] / (len(strips[other]) - 1), other))
        return sorted(block)

    return (grow(seed) for seed in range(len(strips)) if seed in free)
