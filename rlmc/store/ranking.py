"""How keyword scores, cosines and a passage's neighbours become one order."""

from collections import defaultdict

from rlmc.sources.keywords import Scores

DEPTH = 200
"""How many candidates each method puts forward when their scores are to be combined."""
COSINE_WEIGHT = 2.5
"""What a cosine counts for, where the best keyword match counts for 1."""
NEIGHBOURS = {1: 0.4, 2: 0.2, -1: 0.2, -2: 0.1}
"""The share of its score that a turn of a conversation lends to those after and before it."""


def fused(keywords: Scores, cosines: Scores) -> Scores:
    """Add the two kinds of score. The lowest cosine is subtracted from each, so keywords decide
    when all the cosines are alike, as they are for a query such as a serial number."""
    best = max(keywords.values(), default=1.0)
    scores = {number: score / best for number, score in keywords.items()}
    floor = min(cosines.values(), default=0.0)
    for number, cosine in cosines.items():
        scores[number] = scores.get(number, 0.0) + COSINE_WEIGHT * (cosine - floor)
    return scores


def with_neighbours(scores: Scores) -> Scores:
    """Lend each score to nearby passages, as an answer seldom repeats its question's words."""
    total = defaultdict(float, scores)
    for distance, share in NEIGHBOURS.items():
        for number, score in scores.items():
            total[number + distance] += share * score
    return total


def best_first(scores: Scores) -> list[tuple[int, float]]:
    return sorted(scores.items(), key=lambda item: (-item[1], item[0]))
