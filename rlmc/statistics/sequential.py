"""The test of `thresholds`, on a sample that grows only while a larger one would pay.

The sample is looked at only at sizes that are fixed before it is drawn, and those looks share the
risk. So all their thresholds hold at once, and it is sound to stop at any. The cheap model's own
forecast of its mistakes places the looks and says when to stop: a bad one costs rows, and never
the guarantee.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from rlmc.statistics import tails
from rlmc.statistics.looks import STEP
from rlmc.statistics.thresholds import NO, UNKNOWN, YES, Array, Oracle, tolerated, trusted

_EARLY, _AIMED = 0.15, 0.6  # shares of the risk
_LOOKS = ((1, _AIMED), (2, 0.15), (4, 0.1))
"""Each look's size, as a multiple of the size that the forecast favours, and its share of risk."""
MOST_LOOKS = 2 * (1 + len(_LOOKS))  # precision and recall have a test each
_FOR_YESES = 0.2  # of the risk for precision, which goes to a lower bound on the true yeses
_POINTS = 2000  # on a forecast's curve
_FORECAST_ROWS = 50  # a forecast counts for no less than a sample of this size


@dataclass(frozen=True)
class Goal:
    """Accuracy, or precision and recall, and the most that the chance of missing it may be."""

    risk: float
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None


@dataclass(frozen=True)
class Guesses:
    """A cheap model's label for each row, how sure it is, and its chance of being wrong."""

    labels: Array
    sure: Array
    errors: Array

    def __getitem__(self, rows: Array) -> "Guesses":
        return Guesses(self.labels[rows], self.sure[rows], self.errors[rows])


@dataclass(frozen=True)
class Labelled:
    """The rows that the main model has labelled already. They are right, so they add leeway."""

    rows: float = 0
    yeses: float = 0


@dataclass(frozen=True)
class _Part:
    """Rows that get a test of their own, with the mistakes that they are likely to be allowed."""

    rows: Array
    allowed: float
    risk: float


def chances(goal: Goal, known: Labelled, guesses: Guesses, weights: Array) -> Array:
    """A forecast of each row's chance to pass its threshold. Each stands for `weights` rows.

    Under precision or recall alone, some rows face no threshold, and so no better model would
    spare them. They count as passing.
    """
    found = np.ones(len(weights))
    for part in _parts(goal, known, guesses, weights):
        if weights[part.rows].sum() >= 1:
            curve = _Curve(guesses[part.rows], weights[part.rows])
            passing = curve.passing(curve.best_size(part), part.allowed, part.risk * _AIMED)
            found[part.rows] = np.interp(-guesses.sure[part.rows], -curve.sure, passing)
    return found


async def decide(
    goal: Goal, known: Labelled, guesses: Guesses, rng: np.random.Generator, ask: Oracle
) -> Array:
    """The labels that can be taken, so that these rows and the known ones meet the goal."""
    decided = np.full(len(guesses.labels), UNKNOWN)
    parts = _parts(goal, known, guesses, np.ones(len(decided)))

    async def test(part: _Part, allowed: Callable[[Array, float], float]) -> None:
        rows = part.rows
        if len(rows):
            taken = await _test(guesses[rows], part, allowed, rng, lambda at: ask(rows[at]))
            decided[rows[taken]] = guesses.labels[rows[taken]]

    if goal.accuracy:
        await test(part := next(parts), lambda labels, risk: part.allowed)
        return decided

    said_yes, yeses = np.flatnonzero(guesses.labels == YES), known.yeses
    precision, recall = goal.precision or 1, goal.recall or 1

    def false_yeses(labels: Array, risk: float) -> float:
        """Every true yes among these rows is kept, whichever model says so."""
        nonlocal yeses
        hits, risk = int((labels == YES).sum()), risk * _FOR_YESES / (1 - _FOR_YESES)
        yeses = max(yeses, known.yeses + tails.least_marked(hits, len(labels), len(said_yes), risk))
        return yeses * (1 - precision) / precision

    if goal.precision:
        await test(next(parts), false_yeses)
    else:
        yeses += (await ask(said_yes) == YES).sum()
    if goal.recall:
        await test(next(parts), lambda labels, _: (1 - recall) * (yeses + (labels == YES).sum()))
    return decided


def _parts(goal: Goal, known: Labelled, guesses: Guesses, weights: Array) -> Iterator[_Part]:
    """Precision rests on the rows that are guessed to be yes, and recall on the others."""
    if goal.accuracy:
        allowed = (1 - goal.accuracy) * (known.rows + weights.sum())
        yield _Part(np.arange(len(weights)), allowed, goal.risk)
        return
    yes, no = (np.flatnonzero(guesses.labels == label) for label in (YES, NO))
    yeses = known.yeses + weights[yes] @ (1 - guesses.errors[yes])
    risk = goal.risk / (2 if goal.precision and goal.recall else 1)
    if goal.precision:
        yield _Part(yes, yeses * (1 - goal.precision) / goal.precision, risk * (1 - _FOR_YESES))
    if goal.recall:
        yield _Part(no, yeses * (1 - goal.recall), risk)


async def _test(
    guesses: Guesses,
    part: _Part,
    allowed: Callable[[Array, float], float],
    rng: np.random.Generator,
    ask: Oracle,
) -> Array:
    """The rows that can be taken. `allowed` bounds the leeway from below, at each look."""
    size = len(guesses.labels)
    curve, order = _Curve(guesses, np.ones(size)), rng.permutation(size)
    looks = _looks(size, curve.best_size(part), part)
    labels, taken = np.zeros(0, int), np.zeros(size, bool)
    for number, (read, risk) in enumerate(looks):
        labels = np.concatenate([labels, await ask(order[len(labels) : read])])
        sample, leeway = order[:read], math.floor(allowed(labels, risk))
        wrong = labels != guesses.labels[sample]
        guessing = 1 - np.bincount(labels[labels != UNKNOWN], minlength=1).max() / read
        if (guesses.labels == guesses.labels[0]).all():
            guessing = wrong.mean()
        mistakes = tolerated(size, read, leeway, risk)
        taken |= trusted(guesses.sure, sample, wrong, mistakes, guessing)
        curve.observe(read, guesses.sure[sample[wrong]])
        later = [curve.saved(n, leeway, share) for n, share in looks[number + 1 :] if n > read]
        if max(later, default=0) <= taken[order[read:]].sum():
            break
    return taken


def _looks(size: int, aim: int, part: _Part) -> list[tuple[int, float]]:
    """A few labels cannot forecast very rare mistakes, so a flawless model gets an early look."""
    looks = [(min(size, aim * times), part.risk * share) for times, share in _LOOKS]
    risk, allowed = part.risk * _EARLY, math.floor(0.9 * part.allowed)  # which is only a forecast
    early = math.ceil(size * (1 - risk ** (1 / (allowed + 1))))
    return [(early, risk), *looks] if early + STEP <= aim else looks


class _Curve:
    """The mistakes to expect, going from the surest row down."""

    def __init__(self, guesses: Guesses, weights: Array) -> None:
        order = np.argsort(-guesses.sure, kind="stable")
        rows = np.cumsum(weights[order])
        self.size = float(rows[-1])
        points = np.searchsorted(rows, (np.arange(_POINTS) + 0.5) / _POINTS * self.size)
        self.sure = guesses.sure[order[points]]
        self._forecast = self._expected = np.cumsum((guesses.errors * weights)[order])[points]
        self._read, self._seen = 0, np.zeros(_POINTS, int)

    def observe(self, read: int, mistakes: Array) -> None:
        """Correct the forecast by a sample, given how sure the model was of its `mistakes`."""
        self._read, self._seen = read, np.searchsorted(np.sort(-mistakes), -self.sure, "right")
        weight = max(_FORECAST_ROWS, read / 2)
        self._expected = (self._seen * self.size + self._forecast * weight) / (read + weight)

    def passing(self, read: int, allowed: float, risk: float) -> Array:
        """The chance that the threshold falls below each point, if the sample grows to `read`."""
        from scipy.special import bdtr, pdtr

        share, allowed = min(1, read / self.size), math.floor(allowed)
        counts = np.arange(min(read, 2 * allowed) + 1)
        spare = (bdtr(counts, allowed + 1 + counts, share) <= risk).sum() - 1 - self._seen
        more = self._expected * (read - self._read) / self.size
        return np.where(spare < 0, 0, pdtr(np.maximum(spare, 0), more))

    def saved(self, read: int, allowed: float, risk: float) -> float:
        return float((self.size - read) * self.passing(read, allowed, risk).mean())

    def best_size(self, part: _Part) -> int:
        """The sample that is likely to save the most rows. All of them, if none saves any."""
        least = self.size / (part.allowed + 1)
        sizes = np.unique(np.geomspace(max(1, least), self.size, 48).round().astype(int))[::-1]
        return int(max(sizes, key=lambda read: self.saved(read, part.allowed, part.risk * _AIMED)))
