"""Matching records: the recall of each kind of candidates, the cost of each kind of join, and time.

python -m tests.benchmarks.matching DATA [recall] [cost] [time]

DATA holds abt-buy/ and cranfield/. The model is a fake that answers from their labels.
"""

import csv
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import rlmc
from rlmc.testing import fake_model
from tests.benchmarks.candidates import names

PRICE = (0.25, 2)


def products(data):
    def table(name):
        with open(data / "abt-buy" / f"{name}.csv", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    abt, buy = ({row["id"]: row["name"] for row in table(name)} for name in ("abt", "buy"))
    gold = {(abt[match["abt_id"]], buy[match["buy_id"]]) for match in table("matches")}
    return list(abt.values()), list(buy.values()), gold


def abstracts(data):
    def table(name):
        return map(json.loads, (data / "cranfield" / f"{name}.jsonl").read_text().splitlines())

    queries, corpus = ({r["id"]: r["text"] for r in table(name)} for name in ("queries", "corpus"))
    gold = {(queries[r["query_id"]], corpus[r["doc_id"]]) for r in table("qrels") if r["gain"]}
    return list(queries.values()), list(corpus.values()), gold


def join(left, right, rule, cache=False, **options):
    def program(P):
        return P["a"].rows().join_llm(P["b"].rows(), "Same? {left.t} {right.t}", **options)

    inputs = {"a": [{"t": text} for text in left], "b": [{"t": text} for text in right]}
    model, budget = fake_model({"Same?": rule}, PRICE), rlmc.Budget(usd=100)
    return rlmc.run(program, inputs, model=model, cache=cache, record=False, budget=budget)


def recall(data):
    for name, (left, right, gold) in {
        "Abt-Buy": products(data),
        "Cranfield": abstracts(data),
    }.items():
        for similar in ("spelling", "meaning"):
            rows = join(left, right, among(gold), candidates=10, similar=similar).value
            found, by_row = {(row["left.t"], row["right.t"]) for row in rows}, defaultdict(list)
            for pair in gold:
                by_row[pair[0]].append(pair in found)
            mean = sum(sum(hits) / len(hits) for hits in by_row.values()) / len(by_row)
            print(f"{name}, {similar}: {len(found) / len(gold):.3f} of pairs, {mean:.3f} a row")


def among(gold):
    return lambda a, b: (a, b) in gold


def cost(data):
    left, right, gold = products(data)

    def score(a, b):
        """A product of the same brand is a weaker match."""
        return 2 if (a, b) in gold else int(a.split()[0] == b.split()[0])

    for some, narrowing in ((left, {"candidates": 10}), (left[:200], {})):
        plain = join(some, right, among(gold), **narrowing).usage
        print(f"inner {narrowing}: {plain}")
        for rule, options in [(among(gold), {"how": "anti"}), (score, {"best": True})]:
            usage = join(some, right, rule, **narrowing, **options).usage
            print(f"  {options}: {usage}, {usage.usd / plain.usd:.2f} times", flush=True)


def timing(_, count=20_000):
    left, right = (
        map(json.loads, side) for side in zip(*names(count, random.Random(0)), strict=True)
    )
    left, right = list(left), list(right)
    rule = among(set(zip(left, right, strict=True)))
    with tempfile.TemporaryDirectory() as cache:
        for similar in ("spelling", "meaning", "meaning"):  # the last finds its vectors cached
            wall, cpu = time.monotonic(), time.process_time()
            rows = join(left, right, rule, cache, candidates=10, similar=similar, best=True).value
            wall, cpu = time.monotonic() - wall, time.process_time() - cpu
            said = f"{wall:.0f} s, CPU {cpu:.0f} s, recall {len(rows) / count:.3f}"
            print(f"{count:,} x {count:,}, {similar}: {said}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[2:] or ["recall", "cost", "time"]:
        {"recall": recall, "cost": cost, "time": timing}[part](Path(sys.argv[1]))
