"""Train a classifier on the main model's labels, in rounds, for as long as that pays.

After a random start, each round labels rows that the classifier is unsure of. Those would go
to the main model anyway, so they teach for free, and training ends when few of them are left.
Every choice follows from the rows, their labels and the seed, so a rerun asks about the same rows.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import normalize

from rlmc.models.classifier import Classifier
from rlmc.models.features import Matrix, beside
from rlmc.statistics.looks import STEP
from rlmc.statistics.sequential import Goal, Guesses, Labelled, chances
from rlmc.statistics.thresholds import MOST_ROUNDS, UNKNOWN, YES, Array, Oracle, first_round

Meanings = Callable[[Array], Awaitable[Matrix | None]]
"""Embeddings of the rows at these positions, or None if there are none to be had."""

_MOST_LABELS = 20_000
_PATIENCE = 800  # labels, after which a classifier that is no better than guessing is given up
_WORDS_FIRST = 200  # labels, before words are judged
_WORDS_SUFFICE = 0.15  # if they leave no more than this share of the rows to the main model
_RARE = 0.2  # other labels than the commonest are sought out if they have a smaller share
_CHOICE = 4  # a round is picked from this many times as many unsure rows
_PICKED_TOGETHER = 500


@dataclass(frozen=True)
class Pool:
    """The distinct rows of a random sample of the input, in the order drawn."""

    words: Matrix
    counts: Array
    """How often each was drawn."""
    scale: float = 1
    """The input's rows for each one that was drawn."""


class Training:
    def __init__(self, pool: Pool, goal: Goal, ask: Oracle, meanings: Meanings, pack: int) -> None:
        self.features, self.rounds, self.uses_meaning = pool.words, 0, False
        self._pool, self._goal, self._ask, self._meanings = pool, goal, ask, meanings
        self._step = pack * math.ceil(STEP / pack)  # whole packs cost what an exact run's do
        self._asked = np.zeros(len(pool.counts), bool)
        self._labels = np.full(len(pool.counts), UNKNOWN)
        self._is_random = np.zeros(len(pool.counts), bool)
        self._latest: Array = np.zeros(0, int)

    async def run(self) -> Classifier | None:
        """None if there is nothing to learn, or no row left to use it on."""
        size = len(self._asked)
        rows = np.arange(min(size, self._whole_packs(first_round(size * self._pool.scale))))
        self._is_random[rows] = True
        while True:
            self._labels[rows], self._asked[rows] = await self._ask(rows), True
            self._latest, self.rounds = rows, self.rounds + 1
            labelled, left = len(self._taught), np.flatnonzero(~self._asked)
            if labelled < 2 or not len(left):
                return None
            classifier = await asyncio.to_thread(self._fit, self.features[self._taught])
            guesses, unsure = await asyncio.to_thread(self._forecast, classifier)
            needs_more = labelled >= _WORDS_FIRST and unsure > _WORDS_SUFFICE * size
            if needs_more and (better := await self._with_meaning(classifier)):
                classifier = better
                guesses, unsure = await asyncio.to_thread(self._forecast, classifier)
            is_useful = classifier.has_learnt or len(left) - unsure > size / 2
            # A rare label may be missing from the first round, so there is always a second.
            pays = self.rounds == 1 or unsure * self._pool.scale >= self._step
            is_hopeless = not is_useful and labelled >= _PATIENCE and not self._seeks_yeses
            if is_hopeless or not pays or self.rounds == MOST_ROUNDS or labelled >= _MOST_LABELS:
                return classifier if is_useful else None
            most = min(labelled, _MOST_LABELS - labelled)
            if not classifier.has_learnt and classifier.guessing > _RARE:
                # Its doubts mean nothing yet, and rows picked by them would flatter it.
                rows = left[: self._whole_packs(most)]
                self._is_random[rows] = True
            else:
                count = self._whole_packs(min(most, unsure * self._pool.scale / 3))
                rows = await asyncio.to_thread(self._most_telling, left, guesses.sure[left], count)

    @property
    def _taught(self) -> Array:
        return np.flatnonzero(self._labels != UNKNOWN)

    @property
    def _seeks_yeses(self) -> bool:
        """Yeses have been too rare so far to say whether they can be learnt."""
        return not self._goal.accuracy and (self._labels == YES).sum() < STEP

    def _whole_packs(self, rows: float) -> int:
        return self._step * max(1, round(rows / self._step))

    def _fit(self, features: Matrix) -> Classifier:
        """Rows that an earlier model was unsure of are harder than their margins say."""
        typical = self._is_random[self._taught] | np.isin(self._taught, self._latest)
        return Classifier(features, self._labels[self._taught], typical)

    def _forecast(self, classifier: Classifier) -> tuple[Guesses, float]:
        """Guesses for the pool, and how many more of its rows the main model is likely to get."""
        guesses, counts, taught = classifier.guess(self.features), self._pool.counts, self._taught
        # A labelled row still stands for those that were not drawn, as if it were unseen.
        for name, values in vars(classifier.held_out).items():
            getattr(guesses, name)[taught] = values
        known = Labelled(counts[taught].sum(), counts[self._labels == YES].sum())
        passing = chances(self._goal, known, guesses, counts * (self._pool.scale - self._asked))
        return guesses, float((passing[~self._asked] < 0.5).sum())

    async def _with_meaning(self, rival: Classifier) -> Classifier | None:
        """Embedding is slow, so the labelled rows must first show that it helps."""
        taught = self._taught
        if self.uses_meaning or (some := await self._meanings(taught)) is None:
            return None
        classifier = await asyncio.to_thread(self._fit, beside(self.features[taught], some))
        gain, changed = rival.wrong.sum() - classifier.wrong.sum(), rival.wrong != classifier.wrong
        if not classifier.has_learnt or gain <= math.sqrt(changed.sum()):
            return None
        self.features = beside(self.features, await self._meanings(np.arange(len(self._asked))))
        self.uses_meaning = True
        return classifier

    def _most_telling(self, rows: Array, sure: Array, count: int) -> Array:
        """Unsure rows that are unlike each other. Fifty lines of one kind teach as much as one."""
        unsure = rows[np.argsort(sure, kind="stable")[: _CHOICE * count]]
        shares = math.ceil(count / _PICKED_TOGETHER)
        picked = []
        for share in range(shares):
            some = unsure[share::shares]
            wanted = min(len(some), len(range(share, count, shares)))
            picked.append(some[_varied(self.features[some], wanted)])
        return np.concatenate(picked)


def _varied(features: Matrix, count: int) -> list[int]:
    """Positions of rows, which come in order of merit, passing over those like one picked."""
    unit = normalize(features)
    merit, nearest = np.linspace(1, 0.3, unit.shape[0]), np.zeros(unit.shape[0])
    picked: list[int] = []
    for _ in range(count):
        worth = merit * (1.01 - nearest)
        worth[picked] = -1
        picked.append(best := int(worth.argmax()))
        nearest = np.maximum(nearest, unit @ unit[best].toarray().ravel())
    return picked
