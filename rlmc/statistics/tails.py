"""Tests and confidence bounds for a sample drawn without replacement. None is an approximation.

A `risk` is the most that the probability of being wrong may be.
"""

import functools
import math
from bisect import bisect_left
from collections.abc import Iterable


def at_most(hits: int, read: int, marked: int, size: int) -> float:
    """The chance of `hits` or fewer among `read` of `size` rows, `marked` of which are hits."""
    from scipy.stats import hypergeom

    return float(hypergeom.cdf(hits, size, marked, read))


def at_most_of_many(hits: int, read: int, share: float) -> float:
    """The same for any number of rows.

    The binomial tail bounds the hypergeometric one from a hit below the mean (Hoeffding, 1956).
    """
    from scipy.special import bdtr

    return float(bdtr(hits, read, share)) if hits + 1 <= read * share else 1.0


@functools.lru_cache(4096)  # small groups have the same few counts
def most_marked(hits: int, read: int, size: int, risk: float) -> int:
    """An upper bound on the hits among all `size` rows."""
    possible = range(hits, hits + size - read + 1)
    return hits - 1 + bisect_left(possible, True, key=lambda k: at_most(hits, read, k, size) < risk)


def least_marked(hits: int, read: int, size: int, risk: float) -> int:
    return size - most_marked(read - hits, read, size, risk)


def greatest_mean(total: float, read: int, risk: float, binary: bool) -> float:
    """An upper bound on the mean of values from 0 to 1, however many there are.

    For values that are 0 or 1 it is Clopper and Pearson's. For others, the binomial tail times e
    is a bound (Bentkus, 2004), and stays one without replacement (Hoeffding, 1963).
    """
    from scipy.special import betainccinv

    hits = max(0, math.ceil(total))
    if hits >= read:
        return 1.0
    bound = betainccinv(hits + 1, read - hits, risk if binary else risk / math.e)
    return max(float(bound), (hits + 1) / read)


def least_mean(total: float, read: int, risk: float, binary: bool) -> float:
    return 1 - greatest_mean(read - total, read, risk, binary)


def sign_test(differences: Iterable[float]) -> float:
    """The chance of so many above 0, if any that is not 0 could go either way."""
    signs = [difference > 0 for difference in differences if difference]
    ways = sum(math.comb(len(signs), above) for above in range(sum(signs), len(signs) + 1))
    return ways / (1 << len(signs))
