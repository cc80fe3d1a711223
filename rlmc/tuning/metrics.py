"""Scores and their intervals.

Every metric here is a mean of ratios of sums over rows, so one resampling serves them all.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmc.errors import Error, Refused, unknown
from rlmc.ir.quotes import Quote
from rlmc.ir.types import bare, kind_of, type_name
from rlmc.ir.values import encode
from rlmc.labels.targets import Target
from rlmc.models.forms.rows import options_of
from rlmc.models.usage import Usage
from rlmc.tuning.answering import Answer, Predictions

Metric = str | Callable[[Any, Any], float] | None
"""A name, or a function from a label and an answer to a score between 0 and 1."""

METRICS = ("accuracy", "f1", "overlap")
_RESAMPLES = 1000
_Z = 1.96


@dataclass(frozen=True)
class Score:
    metric: str
    value: float
    low: float
    high: float
    """With `low`, a 95% interval."""
    rows: int
    failed: int
    """Rows that got no answer. They count as wrong."""
    per_1000_rows: Usage
    """An estimate, in full packs and with nothing cached."""


class MetricScorer:
    def __init__(self, targets: Sequence[Target], metric: Metric) -> None:
        if not (metric is None or callable(metric) or metric in METRICS):
            raise Refused(unknown("metric", str(metric), METRICS))
        for target in targets:
            if metric == "f1" and not options_of(target.output):
                kind = type_name(target.output.type)
                raise Refused(f"f1 is for labels and verdicts, but {target.name} is {kind}.")
        self.targets = targets
        self._metrics = {target.name: metric or _default_metric(target) for target in targets}
        names = (getattr(m, "__name__", m) for m in self._metrics.values())
        self.name = " and ".join(dict.fromkeys(str(n).replace("<lambda>", "score") for n in names))

    def output_scores(self, answer: Answer) -> dict[str, float]:
        """For each of the row's labels, 1 if the answer is right and 0 if it is wholly wrong."""
        labelled = [target for target in self.targets if target.name in answer.case.labels]
        return {target.name: self._output_score(target, answer) for target in labelled}

    def row_score(self, answer: Answer) -> float:
        scores = self.output_scores(answer)
        return sum(scores.values()) / len(scores)

    def value(self, answers: Sequence[Answer]) -> float:
        return float(self._values(answers, np.ones((1, len(answers))))[0])

    def score(self, predictions: Predictions) -> Score:
        answers = predictions.answers
        value, count = self.value(answers), len(answers)
        # The bootstrap gives a perfect score an interval of no width, so Wilson's widens it.
        bounds = [
            *self._interval(lambda w: self._values(answers, w), count),
            *_wilson(value, count),
        ]
        failed = sum(answer.error is not None for answer in answers)
        return Score(
            self.name, value, min(bounds), max(bounds), count, failed, predictions.cost_of(1000)
        )

    def gain(self, before: Predictions, after: Predictions) -> tuple[float, float]:
        """A 95% interval for the difference, on the same rows."""
        return self._interval(
            lambda w: self._values(after.answers, w) - self._values(before.answers, w),
            len(before.answers),
        )

    def _interval(self, values: Callable[[np.ndarray], Any], count: int) -> tuple[float, float]:
        resamples = max(100, min(_RESAMPLES, 10_000_000 // count))
        weights = np.random.default_rng(0).multinomial(count, [1 / count] * count, resamples)
        low, high = np.percentile(values(weights), [2.5, 97.5])
        return float(low), float(high)

    def _values(self, answers: Sequence[Answer], weights: np.ndarray) -> np.ndarray:
        """The score under each row of weights. A ratio of 0 to 0 counts as 1."""
        scores, present = [], []
        for target in self.targets:
            counts = np.array([self._counts(target, answer) for answer in answers], dtype=float)
            got, most = weights @ counts[:, :, 0], weights @ counts[:, :, 1]
            scores.append(_mean(got / np.maximum(most, 1), most > 0))
            present.append(weights @ [target.name in a.case.labels for a in answers] > 0)
        return _mean(np.stack(scores, axis=1), np.stack(present, axis=1))

    def _counts(self, target: Target, answer: Answer) -> list[tuple[float, float]]:
        """What the row adds to the numerator and the denominator of each ratio."""
        label, given = answer.case.labels.get(target.name), answer.value(target)
        if self._metrics[target.name] != "f1":
            return [(0, 0) if label is None else (self._output_score(target, answer), 1)]
        classes = list(options_of(target.output).values())
        if classes == [True, False]:
            classes, given = [True], not label if given is None else given
        if label is None:
            return [(0, 0)] * len(classes)
        return [(2 * (label == given == c), (label == c) + (given == c)) for c in classes]

    def _output_score(self, target: Target, answer: Answer) -> float:
        label, given = answer.case.labels[target.name], answer.value(target)
        metric = self._metrics[target.name]
        if given is None:
            return 0.0
        if callable(metric):
            return _custom_score(metric, label, given)
        if metric == "overlap":
            return _overlap(label, given)
        return float(label == given or (_is_text(target) and _folded(label) == _folded(given)))


def _default_metric(target: Target) -> str:
    """Filters and joins get F1: most of their answers are no, which inflates accuracy."""
    if target.task.kind == "filter" or target.task.shape == "pair":
        return "f1"
    return "overlap" if _is_text(target) or kind_of(target.output.type) == "list" else "accuracy"


def _is_text(target: Target) -> bool:
    kind = target.output.type
    return (kind_of(kind) == "text" or bare(kind) is Quote) and not options_of(target.output)


def _folded(value: Any) -> str:
    return " ".join(value.casefold().split()) if isinstance(value, str) else encode(value)


def _overlap(label: Any, given: Any) -> float:
    """F1 over a list's items, or a text's words."""
    wanted, found = (
        Counter(map(_folded, v) if isinstance(v, list) else re.findall(r"\w+", _folded(v)))
        for v in (label, given)
    )
    total = wanted.total() + found.total()
    return 2 * (wanted & found).total() / total if total else float(label == given)


def _custom_score(metric: Callable[[Any, Any], float], label: Any, given: Any) -> float:
    try:
        score = float(metric(label, given))
    except Exception as error:
        raise Error(f"The metric failed on {label!r:.60} and {given!r:.60}: {error!r}") from error
    if not 0 <= score <= 1:
        raise Error(f"A metric gives a score from 0 to 1, but this one gave {score}.")
    return score


def _mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    number = counts.sum(axis=1)
    return np.where(number, (values * counts).sum(axis=1) / np.maximum(number, 1), 1.0)


def _wilson(share: float, count: int) -> tuple[float, float]:
    spread = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    middle, scale = share + _Z**2 / (2 * count), 1 + _Z**2 / count
    return max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)
