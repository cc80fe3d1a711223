"""How many rows estimates read, and how often their intervals hold, over many seeds.

python -m tests.benchmarks.estimates [--seeds 200] [--rows 1000000]

The rows are generated and a rule answers for the model, so this says nothing of a model's quality.
"""

import argparse
import statistics
import time
from collections import Counter
from typing import Literal

import rlmc
from rlmc.testing import fake_model

SIZE = 5000
KINDS = ("bill", "bill", "bill", "bug", "bug", "bug", "bug", "bug", "praise", "other")


def number(text):
    return int(text.split()[-1])


def share_of_spam(size, share):
    """The spam is all at the end, where reading from the start would never find it."""
    sent = []
    model = fake_model({"spam": lambda t: sent.append(t) or number(t) >= size * (1 - share)})
    began = time.monotonic()
    result = rlmc.run(
        lambda P: P.lines().map_llm("Is this spam? {text}", spam=bool).agg(share="mean(spam)"),
        "\n".join(f"Message number {n}" for n in range(size)),
        model=model,
        within=0.01,
        cache=False,
    )
    [found] = result.approximations[0]["intervals"]
    print(
        f"{share:.1%} spam in {size:,} rows: {found['value']:.2%}, from {found['low']:.2%} to "
        f"{found['high']:.2%}; read {len(sent):,} ({len(sent) / size:.2%}) in "
        f"{time.monotonic() - began:.0f} s",
        flush=True,
    )


def coverage(seeds):
    rules = {
        "spam": lambda text: number(text) >= SIZE * 0.6,
        "kind": lambda text: KINDS[number(text) * len(KINDS) // SIZE],
        "stars": lambda text: 1 if number(text) % 3 else 5,
    }
    texts = [f"Message number {n}" for n in range(SIZE)]
    kind, stars = Literal[tuple(dict.fromkeys(KINDS))], Literal[1, 2, 3, 4, 5]
    cases = {
        "count": (
            lambda P: P.documents().filter_llm("Is this spam? {text}").count(),
            0.04,
            {(): sum(map(rules["spam"], texts))},
        ),
        "grouped count": (
            lambda P: (
                P.documents().map_llm("What kind? {text}", k=kind).group_by("k").agg(n="count()")
            ),
            0.05,
            {(key,): n for key, n in Counter(map(rules["kind"], texts)).items()},
        ),
        "mean": (
            lambda P: P.documents().map_llm("How many stars? {text}", s=stars).agg(m="mean(s)"),
            0.2,
            {(): statistics.mean(map(rules["stars"], texts))},
        ),
    }
    for name, (program, within, truth) in cases.items():
        held, read = 0, []
        for seed in range(seeds):
            options = {"model": fake_model(rules), "within": within, "seed": seed, "cache": False}
            [estimate] = rlmc.run(program, texts, **options).approximations
            found = {tuple(each["group"].values()): each for each in estimate["intervals"]}
            held += all(found[key]["low"] <= n <= found[key]["high"] for key, n in truth.items())
            read.append(estimate["read"])
        print(
            f"{name} within {within}: held in {held} of {seeds}; read a median of "
            f"{statistics.median(read):,.0f} of {SIZE:,} rows",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    for share in (0.01, 0.134, 0.5):
        share_of_spam(args.rows, share)
    coverage(args.seeds)
