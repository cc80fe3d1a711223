"""The learned cheap model: a linear classifier that also forecasts how often it is wrong."""

import threading
import warnings

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from rlmc.models.features import Matrix
from rlmc.statistics import tails
from rlmc.statistics.sequential import Guesses
from rlmc.statistics.thresholds import Array

_FOLDS = 5
_MOST_WEIGHTS = 5_000_000  # each label has one for each feature, so many labels get fewer
_SOLVER = threading.Lock()  # liblinear has one random generator, and a rerun must train the same
_LUCK = 0.001  # a classifier that guessing would match more often than this has learnt nothing

# A rough fit will do, since it is tested. So will a label that has only one or two rows.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.svm")
warnings.filterwarnings("ignore", "The number of unique classes", module="sklearn")


class Classifier:
    def __init__(self, features: Matrix, labels: Array, typical: Array) -> None:
        """Its forecast rests on the `typical` rows, which stand for those that it has not seen."""
        self._model = _Linear(features, labels)
        guessed, sure = np.zeros(len(labels), int), np.zeros(len(labels))
        folds = np.argsort(np.argsort(labels, kind="stable")) % _FOLDS  # each has every label
        for held in (folds == fold for fold in np.unique(folds)):
            guessed[held], sure[held] = _Linear(features[~held], labels[~held])(features[held])
        self.wrong: Array = guessed != labels
        """Which of its training rows it gets wrong, when it is trained without them."""
        # Two imagined rows at a margin of 0, one right and one wrong, keep the fit finite.
        margins = np.append(sure[typical], [0, 0])
        wrong = np.append(self.wrong[typical], [False, True])
        curve = LogisticRegression(C=10).fit(margins[:, None], wrong)
        self._slope, self._intercept = min(0, curve.coef_[0, 0]), curve.intercept_[0]
        self.held_out = self._guesses(guessed, sure)
        self.guessing = 1 - np.bincount(labels).max() / len(labels)
        """How often the commonest label would be wrong."""
        luck = tails.at_most_of_many(int(self.wrong.sum()), len(labels), self.guessing)
        self.has_learnt = luck <= _LUCK

    def guess(self, features: Matrix) -> Guesses:
        return self._guesses(*self._model(features))

    def _guesses(self, labels: Array, sure: Array) -> Guesses:
        return Guesses(labels, sure, expit(self._intercept + self._slope * sure))


class _Linear:
    def __init__(self, features: Matrix, labels: Array) -> None:
        self._labels = np.unique(labels)
        if len(self._labels) == 1:
            self._usual = np.asarray(features.mean(axis=0)).ravel()
            return
        self._svm = LinearSVC(
            C=2, class_weight="balanced", dual=True, tol=0.1, max_iter=200, random_state=0
        )
        commonest = np.argsort(-features.getnnz(axis=0), kind="stable")
        most = _MOST_WEIGHTS // len(self._labels)
        self._columns = np.sort(commonest[:most]) if len(commonest) > most else slice(None)
        with _SOLVER:
            self._svm.fit(features[:, self._columns], labels)

    def __call__(self, features: Matrix) -> tuple[Array, Array]:
        """Each row's label, and its margin over the next best."""
        if len(self._labels) == 1:  # then it is surest of the rows most like those that it saw
            return np.full(features.shape[0], self._labels[0]), features @ self._usual
        scores = self._svm.decision_function(features[:, self._columns])
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])
        second, best = np.sort(scores, axis=1)[:, -2:].T
        return self._labels[scores.argmax(axis=1)], best - second
