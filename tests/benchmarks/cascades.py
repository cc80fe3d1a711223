"""What cascades save, and how often they meet their targets, over many seeds.

python -m tests.benchmarks.cascades DATA [--seeds 200] [--cache DIR] [--only reviews|sms]

DATA holds sembench-movie/Reviews.csv and sms/sms.jsonl. The cheap model is the real embedded one.
The data's own labels stand in for the main model. Scoring takes about a quarter of an hour, once
for each cache folder.
"""

import argparse
import csv
import json
import statistics
import tempfile
from pathlib import Path

import rlmc
from rlmc.testing import fake_model

EMBEDDED = "local/google/flan-t5-base"
TARGETS = [{"accuracy": 0.95}, {"precision": 0.95, "recall": 0.95}]


def reviews(data):
    with open(data / "sembench-movie/Reviews.csv", encoding="utf-8", newline="") as file:
        rows = [(r["reviewText"], r["scoreSentiment"] == "POSITIVE") for r in csv.DictReader(file)]
    return "Is this movie review positive?", rows


def sms(data):
    with open(data / "sms/sms.jsonl", encoding="utf-8") as file:
        rows = [(r["text"], r["label"] == "spam") for r in map(json.loads, file)]
    return "Is this message unsolicited advertising?", rows


def once(question, rows, target, seed, cache):
    """The quality reached, and the share of distinct rows that the main model was spared."""
    gold, sent = dict(rows), []
    # Each fake model has a name of its own, so no seed finds another's answers in the cache.
    main = fake_model({question: lambda text: sent.append(text) or gold[text]})
    result = rlmc.run(
        lambda P: P.rows().filter_llm(f"{question} {{text}}").using(cheap=EMBEDDED, **target),
        [{"text": text, "gold": label} for text, label in rows],
        model=main,
        seed=seed,
        cache=cache,
        record=False,
    )
    right = sum(row["gold"] for row in result.value)
    wrong, missed = len(result.value) - right, sum(label for _, label in rows) - right
    return {
        "accuracy": 1 - (wrong + missed) / len(rows),
        "precision": right / (right + wrong),
        "recall": right / (right + missed),
        "saved": 1 - len(sent) / len(gold),
    }


def report(name, target, runs):
    met = sum(all(run[key] >= least for key, least in target.items()) for run in runs)
    saved = [run["saved"] for run in runs]
    means = ", ".join(f"{key} {statistics.mean(run[key] for run in runs):.3f}" for key in target)
    print(
        f"{name} {target}: met in {met} of {len(runs)}; mean {means}; rows saved: median "
        f"{statistics.median(saved):.0%}, from {min(saved):.0%} to {max(saved):.0%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--cache")
    parser.add_argument("--only", choices=["reviews", "sms"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for load in (reviews, sms):
            if args.only in (None, load.__name__):
                question, rows = load(args.data)
                for target in TARGETS:
                    seeds, cache = range(args.seeds), args.cache or scratch
                    report(
                        load.__name__,
                        target,
                        [once(question, rows, target, s, cache) for s in seeds],
                    )


if __name__ == "__main__":
    main()
