"""Intervals for counts, sums and means, which hold together for every group.

Nobody knows beforehand how many groups there are, so each gets the part of the risk that it has
of the rows. Those parts are unknown too, but they add up to one, and a lower bound will do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from rlmc.statistics import tails
from rlmc.statistics.looks import AIMED, STEP, whole_steps

_FOR_SIZES = _FOR_UNSEEN = 0.1  # of the risk, when there are groups
_HARDEST_GROUP = 0.3  # no more than the lower bound on the share of a group with a wide interval


@dataclass(frozen=True)
class Measure:
    """A total or a mean of values in a known range."""

    is_mean: bool
    least: float
    most: float
    binary: bool
    """The values are 0 or 1."""

    @property
    def span(self) -> tuple[float, float]:
        """To a total, a row outside its group adds 0."""
        return (self.least, self.most) if self.is_mean else (min(0, self.least), max(0, self.most))


@dataclass
class Tally:
    """The values that one measure met in one group."""

    count: int = 0
    total: float = 0


@dataclass(frozen=True)
class Interval:
    value: float | None
    low: float
    high: float

    @property
    def error(self) -> float:
        """The furthest that the truth can be from the value."""
        if self.value is None:
            return math.inf
        return max(self.value - self.low, self.high - self.value)


@dataclass(frozen=True)
class InterimLook:
    """One analysis of a growing sample, when `read` of `size` rows are in, with its own risk."""

    read: int
    size: int
    risk: float
    failed: int = 0
    """Of those read. Each is taken at its worst, for either end of an interval."""

    def risk_for_group(self, rows: int) -> float:
        """What a group's measures may share, if `rows` of those read were in it."""
        risk = self.risk * _FOR_SIZES * rows / self.size
        share = tails.least_marked(rows, self.read, self.size, risk) / self.size
        return self.risk * (1 - _FOR_SIZES - _FOR_UNSEEN) * share

    def largest_unseen(self) -> int:
        """The most rows in any group that the sample missed."""
        if self.read == self.size:
            return self.failed
        small = self.size // self.read  # any larger group has over 1 / read of the risk
        risk = self.risk * _FOR_UNSEEN / self.read
        return max(small, tails.most_marked(self.failed, self.read, self.size, risk))

    def interval(self, measure: Measure, tally: Tally, risk: float) -> Interval:
        answered = tally.count if measure.is_mean else self.read - self.failed
        scale = 1 if measure.is_mean else self.size
        value = tally.total * scale / answered if answered else None
        if value is not None and self.read == self.size and not self.failed:
            value = value if measure.is_mean else tally.total
            return Interval(value, value, value)
        if measure.binary and not measure.is_mean:
            hits = round(tally.total)
            low: float = tails.least_marked(hits, self.read, self.size, risk / 2)
            high: float = tails.most_marked(hits + self.failed, self.read, self.size, risk / 2)
        else:
            least, most = measure.span
            total = (tally.total - least * answered) / (most - least or 1)
            read = answered + self.failed
            ends = (
                tails.least_mean(total, read, risk / 2, measure.binary),
                tails.greatest_mean(total + self.failed, read, risk / 2, measure.binary),
            )
            low, high = (scale * (least + end * (most - least)) for end in ends)
        return Interval(value if value is None else min(high, max(low, value)), low, high)


def rows_needed(
    measures: Sequence[Measure], grouped: bool, size: int, within: float, risk: float
) -> int:
    """About how many rows make the intervals tight, whatever the answers.

    This only places the looks, so the normal approximation costs no guarantee. A mean needs more
    if only some of the rows reach it.
    """
    risk *= AIMED / len(measures)
    risk *= (1 - _FOR_SIZES - _FOR_UNSEEN) * _HARDEST_GROUP if grouped else 1
    needs = []
    for measure in measures:
        least, most = measure.span
        steps = (most - least) / within
        z = NormalDist().inv_cdf(max(1e-300, risk / (2 if measure.binary else 2 * math.e)))
        rows = min(z * steps / 2, size, key=abs) ** 2
        if measure.binary and not measure.is_mean:
            rows /= 1 + rows / max(1, size)
        needs.append(min(size, 1.02 * rows + steps * (1 if measure.binary else 3)))
    return min(size, whole_steps(max(needs) + STEP))
