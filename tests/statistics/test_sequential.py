"""The test that stops early keeps its promise, whatever the cheap model forecasts."""

import asyncio

import numpy as np
import pytest
from scipy.stats import binom

from rlmc.statistics.sequential import Goal, Guesses, Labelled, decide
from rlmc.statistics.thresholds import UNKNOWN

SEEDS, RISK = 40, 0.2  # at a high risk, a method that is too bold shows in few seeds
KNOWN = Labelled(rows=200, yeses=60)


def population(size, wrong, forecast):
    """Sureness says nothing of which rows are wrong, so every margin is used."""
    rng = np.random.default_rng(0)
    truth = (rng.random(size) < 0.3).astype(int)
    labels = truth ^ (rng.random(size) < wrong)
    return truth, Guesses(labels, rng.random(size), np.full(size, forecast))


async def decided(goal, truth, guesses, seed):
    """The final labels, and the size of each round."""
    asked, rounds = np.zeros(len(truth), bool), []

    async def ask(rows):
        asked[rows] = True
        rounds.append(len(rows))
        return truth[rows]

    found = await decide(goal, KNOWN, guesses, np.random.default_rng(seed), ask)
    return np.where(asked | (found == UNKNOWN), truth, found), rounds


@pytest.mark.parametrize(
    ("target", "wrong"),
    [
        ({"accuracy": 0.95}, 0.07),
        ({"precision": 0.9}, 0.07),
        ({"recall": 0.9}, 0.15),
        ({"precision": 0.8, "recall": 0.9}, 0.15),
    ],
)
def test_an_overconfident_model_meets_the_target_as_often_as_promised(target, wrong):
    truth, guesses = population(1500, wrong, forecast=0.01)
    misses = mistakes = 0
    for seed in range(SEEDS):
        got, _ = asyncio.run(decided(Goal(RISK, **target), truth, guesses, seed))
        right = KNOWN.yeses + (got & truth).sum()
        reached = {
            "accuracy": 1 - (got != truth).sum() / (KNOWN.rows + len(truth)),
            "precision": right / (KNOWN.yeses + got.sum()),
            "recall": right / (KNOWN.yeses + truth.sum()),
        }
        misses += any(reached[name] < least for name, least in target.items())
        mistakes += (got != truth).any()
        if "accuracy" not in target:  # one that is left out is kept whole
            assert all(reached[name] == 1 for name in {"precision", "recall"} - set(target))
    assert misses <= binom.ppf(0.99, SEEDS, RISK) and mistakes > 0


def test_a_model_that_is_better_than_its_forecast_stops_at_the_first_look():
    truth, guesses = population(20_000, wrong=0, forecast=0.04)
    got, rounds = asyncio.run(decided(Goal(0.05, accuracy=0.95), truth, guesses, 0))
    assert (got == truth).all() and len(rounds) == 1 and rounds[0] < 120


def test_a_model_that_is_worse_than_its_forecast_gets_a_larger_sample():
    truth, guesses = population(20_000, wrong=0.035, forecast=0.0001)
    found = [asyncio.run(decided(Goal(0.05, 0.95), truth, guesses, seed)) for seed in range(5)]
    assert max(len(rounds) for _, rounds in found) > 1
