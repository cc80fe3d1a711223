"""Which rows a cheap model may decide, judged from a sample that the main model labels.

Go through the rows from the surest down, and stop at the sample's (c + 1)th mistake. More than
`allowed` unsampled mistakes slip through only if at most c of the first allowed + 1 + c mistakes
were sampled. That chance is hypergeometric whatever the scores are, so c is chosen to make it
small enough. There is one threshold and one test, so nothing is lost to trying many.
"""

import math
from bisect import bisect_left
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlmc.statistics import tails
from rlmc.statistics.looks import STEP

Array = NDArray[Any]
Oracle = Callable[[Array], Awaitable[Array]]
"""The main model's labels for the rows at these positions."""

NO, YES, UNKNOWN = 0, 1, -1
"""Labels are numbers. UNKNOWN is a failure from the oracle, and "ask the oracle" in a result."""

MOST_ROUNDS = 8
"""In which a classifier is trained."""
FEWEST_TO_LEARN = 200
"""Distinct rows. Training and testing would take nearly all of fewer."""

_LUCK = 0.01  # a cheap model that guessing would match more often than this is no good


async def for_accuracy(
    guesses: Array, sure: Array, target: float, risk: float, rng: np.random.Generator, ask: Oracle
) -> Array:
    """The labels that can be taken, so that at least `target` of all rows are right."""
    size = len(guesses)
    allowed = math.floor((1 - target) * size)
    sample = rng.permutation(size)[: sample_size(size, allowed, risk)]
    labels = await ask(sample)
    commonest = np.bincount(labels[labels != UNKNOWN], minlength=1).max()
    mistakes = tolerated(size, len(sample), allowed, risk)
    chance = 1 - commonest / len(sample)
    taken = trusted(sure, sample, labels != guesses[sample], mistakes, chance)
    return np.where(taken, guesses, UNKNOWN)


async def for_retrieval(
    yes: Array,
    precision: float | None,
    recall: float | None,
    risk: float,
    rng: np.random.Generator,
    ask: Oracle,
) -> Array:
    """The same for precision and recall, from each row's probability of a yes."""
    decided = np.full(len(yes), UNKNOWN)
    risk /= 2 if precision and recall else 1
    rest, found = np.arange(len(yes)), 0
    if recall:
        dropped, sample, found = await _dropped(yes, recall, risk, rng, ask)
        decided[dropped] = NO
        rest = np.setdiff1d(np.flatnonzero(~dropped), sample)
    if precision and len(rest):
        kept = await _kept(yes[rest], found, precision, risk, rng, lambda at: ask(rest[at]))
        decided[rest[kept]] = YES
    return decided


def sample_size(size: int, allowed: float, risk: float) -> int:
    """A larger sample costs rows, and a smaller one needs a wider margin. These balance here."""
    balanced = 0.6 / (allowed + 1) ** (1 / 3)
    enough = 1 - risk ** (1 / (math.floor(allowed) + 1))  # for a sample with no mistake to pass
    return min(size, math.ceil(size * max(balanced, enough)))


def first_round(size: float) -> int:
    """The random rows that a classifier is first trained on."""
    return max(2 * STEP, round(math.sqrt(size)))


def tolerated(size: int, read: int, allowed: int, risk: float) -> int:
    """The most mistakes that a sample may show above the threshold. -1 if even none is too many."""
    if size - read <= allowed:
        return read
    return _last(read, lambda c: tails.at_most(c, read, allowed + 1 + c, size) <= risk)


async def _dropped(
    yes: Array, recall: float, risk: float, rng: np.random.Generator, ask: Oracle
) -> tuple[Array, Array, int]:
    """The rows that can be taken as no, the sample, and how many of it are yes.

    The sample grows by how many yeses it has, never by which, so they stay a uniform draw.
    """
    size, order = len(yes), rng.permutation(len(yes))
    least = max(math.log(risk) / math.log(recall), 1 / (1 - recall))
    labels, found = np.zeros(0, int), 0
    while (read := len(labels)) < size:
        share = (found + 1) / (read + 1)
        wanted = sample_size(size, (1 - recall) * share * size, risk)
        if found >= least and read >= wanted:
            break
        end = max(read + STEP, min(2 * read, max(wanted, int(least / share))))
        labels = np.concatenate([labels, await ask(order[read:end])])
        found = int((labels == YES).sum())
    sample = order[: len(labels)]
    misses = _last(found, lambda c: tails.at_most_of_many(c, found, 1 - recall) <= risk)
    return trusted(-yes, sample, labels != NO, misses, found / len(sample)), sample, found


async def _kept(
    yes: Array, found: int, precision: float, risk: float, rng: np.random.Generator, ask: Oracle
) -> Array:
    """The rows that can be taken as yes. Every true yes among them all is kept either way."""
    size, ratio = len(yes), (1 - precision) / precision
    sample = rng.permutation(size)[: sample_size(size, ratio * (found + yes.sum()), risk * 0.8)]
    labels = await ask(sample)
    hits = int((labels == YES).sum())
    allowed = math.floor(ratio * (found + tails.least_marked(hits, len(sample), size, risk * 0.2)))
    mistakes = tolerated(size, len(sample), allowed, risk * 0.8)
    return trusted(yes, sample, labels != YES, mistakes, 1 - hits / len(sample))


def trusted(sure: Array, sample: Array, wrong: Array, mistakes: int, chance: float) -> Array:
    """The rows that are surer than the first mistake too many. `chance` is how guessing errs."""
    nothing = np.zeros(len(sure), bool)
    if mistakes < 0:
        return nothing
    if wrong.sum() <= mistakes:
        return ~nothing
    taken: Array = sure > np.sort(sure[sample[wrong]])[-1 - mistakes]
    luck = tails.at_most_of_many(mistakes + 1, int(taken[sample].sum()) + 1, chance)
    # Even guesses can fill the leeway with a few rows, but that buys little with real mistakes.
    return nothing if taken.mean() < 0.5 and luck > _LUCK else taken


def _last(most: int, holds: Callable[[int], bool]) -> int:
    """The last of 0 to `most` that something holds for, given that it holds up to there."""
    return bisect_left(range(most + 1), True, key=lambda number: not holds(number)) - 1
