"""Order rows by asking about pairs or short lists. The executor and the estimator both run these.

Each is a generator that yields a round of questions and is sent their answers. Rounds depend on
the rows and the answers alone, so a rerun finds all its questions in the cache.
"""

import random
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any, TypeVar

T = TypeVar("T")

LEAST_LIST = 4  # a shorter one saves nothing over pairs
_PIVOT_SHARE = 0.3  # of a list: about where rereading the pivots balances dividing more finely
# One row in this many is sampled, to find a pivot that the top rows must beat.
_SAMPLED = 6


@dataclass(frozen=True)
class Comparison:
    """Answered with whether `a` is the better, or with an Unjudged, or with None if stopped."""

    a: int
    b: int


@dataclass(frozen=True)
class Shortlist:
    """Answered with its rows in order, or with an Unjudged, or with None if stopped."""

    rows: Sequence[int]


@dataclass(frozen=True)
class Unjudged:
    reason: Any


@dataclass
class Ranking:
    order: list[int] = field(default_factory=list)
    """Best first. Rows that failed are left out."""
    is_stopped: bool = False
    """If so, the order lacks rows that would come after these."""


Rounds = Generator[list[Comparison | Shortlist], list[Any], T]


def together(searches: Sequence[Rounds[T]]) -> Rounds[list[T]]:
    """Several searches in step, so that their questions share requests."""
    results: dict[int, T] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for at, own in answers.items():
            try:
                asked[at] = searches[at].send(own)
            except StopIteration as end:
                results[at] = end.value
        if not asked:
            return [results[at] for at in range(len(searches))]
        given = iter((yield [question for round_ in asked.values() for question in round_]))
        answers = {at: list(islice(given, len(round_))) for at, round_ in asked.items()}


class Ranker:
    """Rows are numbers. A question holds them in input order, so each has one key in the cache."""

    def __init__(self, list_rows: int, copies: Callable[[int], int] = lambda row: 1) -> None:
        self.list_rows, self._copies = list_rows, copies
        self.failed: dict[int, Unjudged] = {}

    def best(self, rows: Sequence[int], k: int | None) -> Rounds[Ranking]:
        """The top `k` of the rows in order, and perhaps some more."""
        rows = [row for row in sorted(rows) if row not in self.failed]
        if self.list_rows < LEAST_LIST or len(rows) < 2:
            return (yield from self._by_pairs(rows, k))
        if len(rows) <= self.list_rows:
            [answer] = yield [Shortlist(rows)]
            if isinstance(answer, Unjudged):  # pairs are easier, and show which row is to blame
                return (yield from self._by_pairs(rows, None))
            return Ranking(answer or [], is_stopped=answer is None)
        rng = random.Random(len(rows))
        if k and len(rows) > 2 * _SAMPLED * k:
            sample = rng.sample(rows, len(rows) // _SAMPLED)
            tiers = yield from self._above_the_bar(rows, sample, k)
        else:
            pivots = rng.sample(rows, int(_PIVOT_SHARE * self.list_rows))
            tiers = yield from self._divide(rows, pivots)
        return (yield from self._in_turn(tiers, k)) if tiers else Ranking(is_stopped=True)

    def _above_the_bar(self, rows: list[int], sample: list[int], k: int) -> Rounds[list[list[int]]]:
        """The top k are no lower than a sample's k-th best, so most rows are read only once."""
        found = yield from self.best(sample, k)
        if found.is_stopped or not (top := found.order[:k]):
            return [] if found.is_stopped else [rows]
        beaten = set(sample) - set(top)
        tiers = yield from self._divide(list(set(rows) - set(sample)), top[-1:])
        if not tiers:
            return []
        return (
            [tiers[0] + top[:-1], *tiers[1:-1], tiers[-1] + list(beaten)] if tiers[1:] else [rows]
        )

    def _divide(self, rows: list[int], pivots: list[int]) -> Rounds[list[list[int]]]:
        """The rows between each pivot and the next, and the pivots, best first. Empty if stopped.

        A row goes by how many pivots are above it, which needs no two lists to agree.
        """
        others = sorted(set(rows) - set(pivots))
        size = max(self.list_rows, LEAST_LIST) - len(pivots)
        lists = [others[at : at + size] + pivots for at in range(0, len(others), size)]
        found = yield from together([self.best(each, None) for each in lists])
        if any(ranking.is_stopped for ranking in found):
            return []
        points = dict.fromkeys((pivot for pivot in pivots if pivot not in self.failed), 0)
        between: list[list[int]] = [[] for _ in range(len(points) + 1)]
        for ranking in found:
            above = 0
            for row in ranking.order:
                if row in points:
                    points[row], above = points[row] + above, above + 1
                elif row not in self.failed:
                    between[above].append(row)
        ordered = zip(sorted(points, key=points.__getitem__), between[1:], strict=True)
        return [between[0], *(tier for pivot, below in ordered for tier in ([pivot], below))]

    def _in_turn(self, tiers: list[list[int]], k: int | None) -> Rounds[Ranking]:
        """Order as many tiers as the top k needs, and more if some of their rows fail."""
        order: list[int] = []
        while tiers and (k is None or len(order) < k):
            starts = accumulate(map(len, tiers[:-1]), initial=len(order))
            wanted = [k and k - start for start in starts if k is None or start < k]
            found = yield from together(list(map(self.best, tiers, wanted)))
            for at, ranking in enumerate(found):
                order += ranking.order
                if ranking.is_stopped:
                    return Ranking(order, k is None or len(order) < k)
                tiers[at] = sorted(set(tiers[at]) - set(ranking.order) - self.failed.keys())
            tiers = [tier for tier in tiers if tier]
        return Ranking(order)

    def _by_pairs(self, rows: list[int], k: int | None) -> Rounds[Ranking]:
        """A quicksort that skips what the top k rules out."""
        tiers, below, rng = [rows] if rows else [], list[list[int]](), random.Random(0)
        is_stopped = False
        while not is_stopped and any(len(tier) > 1 for tier in tiers):
            pivots = [rng.choice(tier) for tier in tiers]
            pairs = [
                (row, p) for tier, p in zip(tiers, pivots, strict=True) for row in tier if row != p
            ]
            answers = yield [Comparison(*sorted(pair)) for pair in pairs]
            is_stopped, given = None in answers, iter(answers)
            divided = (self._split(t, p, given) for t, p in zip(tiers, pivots, strict=True))
            whole = [part for parts in divided for part in parts if part] + below
            starts = accumulate((sum(map(self._copies, tier)) for tier in whole), initial=0)
            count = sum(k is None or start < k for start in islice(starts, len(whole)))
            tiers, below = whole[:count], whole[count:]
        settled = next((at for at, tier in enumerate(tiers) if len(tier) > 1), len(tiers))
        return Ranking([row for [row] in tiers[:settled]], settled < len(tiers))

    def _split(self, tier: list[int], pivot: int, answers: Iterator[Any]) -> list[list[int]]:
        verdicts = {row: next(answers) for row in tier if row != pivot}
        if None in verdicts.values():
            return [tier]
        lost = {row: verdict for row, verdict in verdicts.items() if isinstance(verdict, Unjudged)}
        if len(lost) == len(verdicts) > 1:  # what they have in common is the pivot
            self.failed[pivot] = lost.popitem()[1]
            return [list(verdicts)]
        self.failed.update(lost)
        above = {row: v == (row < pivot) for row, v in verdicts.items() if row not in lost}
        return [[r for r in above if above[r]], [pivot], [r for r in above if not above[r]]]


def merged(lists: Sequence[Shortlist], most: int) -> list[list[int]]:
    """Short lists put end to end. The order of the whole gives the order of each."""
    requests: list[list[int]] = []
    for each in lists:
        room = most - len(requests[-1]) if requests else 0
        if len(each.rows) > room or not set(each.rows).isdisjoint(requests[-1]):
            requests.append([])
        requests[-1] += each.rows
    return requests


def split(
    lists: Sequence[Shortlist], requests: list[list[int]], answers: Sequence[Any]
) -> Iterator[Any]:
    """The answer for each list, from those for the requests that `merged` made of them."""
    pending = iter(lists)
    for rows, answer in zip(requests, answers, strict=True):
        left = len(rows)
        while left:
            own = next(pending).rows
            left -= len(own)
            yield [row for row in answer if row in own] if isinstance(answer, list) else answer
