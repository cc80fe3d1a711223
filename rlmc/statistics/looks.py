"""When to look at a growing sample.

The looks are fixed before any row is read, and share out the risk. So all their intervals hold
at once, and it is sound to stop at whichever look one likes, for any reason.
"""

import math
from collections.abc import Iterator

STEP = 50  # looks fall on whole packs
AIMED = 0.6
"""The share of the risk that goes to the look that is likeliest to be the last."""

_EARLIER, _LATER = 0.6, 1.25


def looks(size: int, aim: int) -> list[tuple[int, float]]:
    """How many of `size` rows have been read at each look, and its share of the risk."""
    aim = max(1, min(aim, size))
    before, after = list(_earlier(aim)), list(_later(aim, size))
    planned = [*zip(before, _shares(), strict=False)][::-1]
    return [*planned, (aim, AIMED), *zip(after, _shares(), strict=False)] if size else []


def whole_steps(rows: float) -> int:
    """Rounded down, unless that would leave nothing."""
    return int(rows // STEP * STEP) or max(1, int(rows))


def _earlier(read: int) -> Iterator[int]:
    while read > STEP:
        yield (read := max(STEP, whole_steps(read * _EARLIER)))


def _later(read: int, size: int) -> Iterator[int]:
    while read < size:
        yield (read := min(size, whole_steps(read * _LATER + min(read, STEP))))


def _shares() -> Iterator[float]:
    """They add up to half of what the aimed look leaves."""
    distance = 0
    while distance := distance + 1:
        yield (1 - AIMED) / 2 * 6 / (math.pi * distance) ** 2
