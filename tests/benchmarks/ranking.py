"""What ranking film reviews costs by lists and by pairs. A hash of the text stands in for a model.

python -m tests.benchmarks.ranking DATA
"""

import csv
import sys
import zlib
from pathlib import Path

import rlmc
from rlmc.testing import fake_model
from rlmc.tokens import count_tokens
from tests.provider import PRICE


def score(text):
    return zlib.crc32(text.encode())


def over_the_floor(texts, k, disable):
    result = rlmc.run(
        lambda P: P.documents().rank_llm("Which is harsher? {text}", k=k),
        texts,
        model=fake_model({"harsher": score}, PRICE),
        disable=disable,
        cache=False,
    )
    assert [row["text"] for row in result.value] == sorted(texts, key=score, reverse=True)[:k]
    floor = (sum(map(count_tokens, texts)) * PRICE[0] + len(texts) * PRICE[1]) / 1e6
    return f"{result.usage.usd / floor:.1f}x the floor in {result.usage.calls} requests"


if __name__ == "__main__":
    with open(Path(sys.argv[1], "sembench-movie/Reviews.csv"), encoding="utf-8") as file:
        reviews = list(dict.fromkeys(row["reviewText"] for row in csv.DictReader(file)))
    for size, k in (1800, 10), (500, None):
        lists, pairs = (over_the_floor(reviews[:size], k, off) for off in ([], ["rank_by_lists"]))
        print(f"{size} reviews, k={k}: lists {lists}; pairs {pairs}")
