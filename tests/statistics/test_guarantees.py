"""The guarantees: exactly where the chances can be summed, and else over seeds."""

import asyncio
import math

import numpy as np
import pytest
from scipy.stats import binom, hypergeom

from rlmc.statistics import tails, thresholds
from rlmc.statistics.intervals import InterimLook, Measure, Tally, rows_needed
from rlmc.statistics.looks import looks

SEEDS, RISK = 200, 0.2  # at a high risk, a method that is too bold shows in few seeds
MOST_MISSES = binom.ppf(0.999, SEEDS, RISK)
COUNT, SHARE = Measure(False, 0, 1, True), Measure(True, 0, 1, True)


@pytest.mark.parametrize(("size", "aim"), [(1, 1), (49, 7), (1000, 1000), (10**6, 12_000), (90, 1)])
def test_looks_rise_to_the_end_and_share_out_the_risk(size, aim):
    reads, shares = zip(*looks(size, aim), strict=True)
    assert list(reads) == sorted(set(reads)) and reads[0] > 0 and reads[-1] == size
    assert sum(shares) <= 1


@pytest.mark.parametrize("measure", [COUNT, SHARE])
@pytest.mark.parametrize(("size", "read"), [(60, 3), (60, 50), (400, 25)])
def test_an_interval_holds_for_every_possible_truth(measure, size, read):
    found = [
        InterimLook(read, size, 0.1).interval(measure, Tally(read, k), 0.1) for k in range(read + 1)
    ]
    for marked in range(size + 1):
        truth = marked / size if measure.is_mean else marked
        missed = [k for k, each in enumerate(found) if not each.low <= truth <= each.high]
        assert hypergeom.pmf(missed, size, marked, read).sum() <= 0.1


def test_the_binomial_tail_bounds_the_hypergeometric():
    for size, read in [(12, 11), (40, 8), (200, 60), (3000, 25)]:
        for marked in range(1, size, 1 + size // 40):
            hits = np.arange(read)
            bounds = [tails.at_most_of_many(k, read, marked / size) for k in hits]
            assert (hypergeom.cdf(hits, size, marked, read) <= np.add(bounds, 1e-12)).all()


def test_a_failed_row_widens_an_interval_both_ways():
    for measure in (COUNT, SHARE, Measure(True, 1, 5, False)):
        found = InterimLook(100, 1000, 0.05, failed=10).interval(
            measure, Tally(90, 90 * measure.most), 0.05
        )
        for value in (measure.least, measure.most):
            tally = Tally(100, 90 * measure.most + 10 * value)
            known = InterimLook(100, 1000, 0.05).interval(measure, tally, 0.05)
            assert found.low <= known.low and known.high <= found.high


@pytest.mark.parametrize("measure", [COUNT, SHARE])
def test_one_point_needs_under_two_in_a_hundred_of_a_million_rows(measure):
    size = 10**6
    read = rows_needed([measure], False, size, 0.01, 0.05)
    risk = 0.05 * dict(looks(size, read))[read]
    worst = InterimLook(read, size, risk).interval(measure, Tally(read, read // 2), risk)
    assert read < 0.02 * size and worst.error <= 0.01 * (1 if measure.is_mean else size)


@pytest.mark.parametrize("is_mean", [True, False])
def test_every_look_at_a_skewed_value_holds_at_once(is_mean):
    values, measure = (
        np.array([-2.0] * 1900 + [0.5] * 40 + [9.0] * 60),
        Measure(is_mean, -2, 9, False),
    )
    truth, misses = values.mean() if is_mean else values.sum(), 0
    for seed in range(SEEDS):
        totals = np.random.default_rng(seed).permutation(values).cumsum()
        found = [
            InterimLook(n, 2000, 1).interval(measure, Tally(n, totals[n - 1]), share * RISK)
            for n, share in looks(2000, 200)[:-1]
        ]
        misses += not all(each.low <= truth <= each.high for each in found)
    assert misses <= MOST_MISSES


def test_every_group_holds_at_once_however_many_there_are():
    sizes = np.array([300, 150, 50] + [10] * 30 + [1] * 200)
    groups, look, misses = np.repeat(np.arange(len(sizes)), sizes), InterimLook(100, 1000, RISK), 0
    for seed in range(SEEDS):
        seen = np.bincount(np.random.default_rng(seed).permutation(groups)[:100], minlength=233)
        held = sizes[seen == 0].max() <= look.largest_unseen()
        for hits, truth in zip(seen[seen > 0].tolist(), sizes[seen > 0], strict=True):
            found = look.interval(COUNT, Tally(hits, hits), look.risk_for_group(hits))
            held &= found.low <= truth <= found.high
        misses += not held
    assert misses <= MOST_MISSES


def population(kind, size=1500):
    """True labels, and the cheap model's probability of a yes."""
    rng = np.random.default_rng(0)
    truth = rng.random(size) < (0.08 if kind == "rare" else 0.4)
    yes = 1 / (1 + np.exp(-(np.where(truth, 2.0, -2.0) + rng.normal(0, 1.6, size))))
    if kind == "noise":
        yes = rng.random(size)
    if kind == "even":  # the scores say nothing of which rows are wrong, so every margin is used
        yes = np.where(truth ^ (rng.random(size) < 0.07), 0.9, 0.1) + rng.random(size) / 100
    return truth.astype(int), yes


async def cascades(kind, decide):
    """For each seed: the final labels, and the share of rows that the oracle never saw."""
    truth, yes = population(kind)
    found = []
    for seed in range(SEEDS):
        asked = np.zeros(len(truth), bool)

        async def ask(positions, asked=asked):
            asked[positions] = True
            return truth[positions]

        decided = await decide(yes, np.random.default_rng(seed), ask)
        taken = ~asked & (decided != thresholds.UNKNOWN)
        found.append((np.where(taken, decided, truth), taken.mean()))
    return truth, found


@pytest.mark.parametrize(
    ("kind", "saved"), [("good", 0.6), ("rare", 0.6), ("noise", 0), ("even", 0.3)]
)
def test_accuracy_is_met_as_often_as_promised(kind, saved):
    def decide(yes, rng, ask):
        guesses = (yes > 0.5).astype(int)
        return thresholds.for_accuracy(guesses, abs(yes - 0.5), 0.95, RISK, rng, ask)

    truth, found = asyncio.run(cascades(kind, decide))
    assert sum((labels == truth).mean() < 0.95 for labels, _ in found) <= MOST_MISSES
    mean = np.mean([share for _, share in found])
    assert mean >= saved if saved else mean < 0.01


@pytest.mark.parametrize("kind", ["good", "rare", "noise", "even"])
@pytest.mark.parametrize(("precision", "recall"), [(0.9, None), (None, 0.9), (0.95, 0.93)])
def test_precision_and_recall_are_met_as_often_as_promised(kind, precision, recall):
    def decide(yes, rng, ask):
        return thresholds.for_retrieval(yes, precision, recall, RISK, rng, ask)

    truth, found = asyncio.run(cascades(kind, decide))
    shares = [
        ((got & truth).sum() / got.sum(), (got & truth).sum() / truth.sum()) for got, _ in found
    ]
    assert sum(p < (precision or 1) or r < (recall or 1) for p, r in shares) <= MOST_MISSES
    if not (precision and recall):  # the one that is left out is kept whole, on every seed
        assert {pair[1] if precision else pair[0] for pair in shares} == {1}
    if kind == "good":
        assert np.mean([share for _, share in found]) > 0.25


@pytest.mark.parametrize("allowed", [0, 1, 5, 100, 1999])
def test_the_sample_is_large_enough_for_a_flawless_cheap_model_to_pass(allowed):
    read = thresholds.sample_size(2000, allowed, 0.05)
    mistakes = thresholds.tolerated(2000, read, allowed, 0.05)
    assert mistakes >= 0 and read <= math.ceil(0.95 * 2000)
