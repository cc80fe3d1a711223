"""What a cascade with a learned cheap model saves, and how often it meets its targets.

python -m tests.benchmarks.learned savings DATA [--seeds 3]
python -m tests.benchmarks.learned guarantees DATA [--seeds 200]
python -m tests.benchmarks.learned log [--lines 1000000]

DATA holds sms/sms.jsonl, trec/train.jsonl and loghub-bgl/BGL_2k.log. The data's own labels stand
in for the main model, and for the generated log a rule does.
"""

import argparse
import asyncio
import json
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import rlmc
from rlmc.testing import fake_model
from rlmc.tokens import count_tokens
from tests.benchmarks.cascades import report, sms

PRICE = (0.25, 2.0)
TARGETS = [{"accuracy": 0.95}, {"precision": 0.95, "recall": 0.95}]
NOISE, GUARANTEED_ROWS = 0.05, 2000

USUAL = [
    "INFO http GET /api/orders/{n} 200 in {ms} ms",
    "INFO http POST /api/carts/{n} 201 in {ms} ms",
    "INFO auth user u{n} signed in after {ms} ms",
    "INFO disk check of volume {n} passed with 0 errors",
    "WARN http GET /img/{n}.png 404 in {ms} ms",
    "WARN db slow query {n} took {ms} ms",
    "ERROR cache miss for key {n}, rebuilt in {ms} ms",
    "ERROR db connection {n} lost, retry succeeded after {ms} ms",
    "DEBUG queue job {n} finished in {ms} ms",
]
ALERTS = [
    "ERROR db connection {n} lost, retry failed after {ms} ms",
    "ERROR disk check of volume {n} found {ms} bad sectors",
    "WARN auth user u{n} locked out after {ms} attempts",
    "FATAL kernel out of memory, killed process {n}",
    "INFO http POST /api/payments/{n} 503 in {ms} ms",
]
ALARMING = ("retry failed", "bad sectors", "locked out", "out of memory", "/payments/")


def trec(data):
    with open(data / "trec/train.jsonl", encoding="utf-8") as file:
        return "What kind of answer?", [(r["text"], r["coarse"]) for r in map(json.loads, file)]


def bgl(data):
    lines = (data / "loghub-bgl/BGL_2k.log").read_text().splitlines()
    return "Is this an alert?", [(line.split(" ", 1)[1], line[0] != "-") for line in lines]


def savings(data, seeds):
    """Whole runs, on the distinct rows."""
    with tempfile.TemporaryDirectory() as cache:  # which keeps embeddings between seeds
        for load in (sms, bgl, trec):
            question, rows = load(data)
            runs = [saved_once(question, dict(rows), seed, cache) for seed in range(seeds or 3)]
            for name, values in zip(("saved", "accuracy", "floors"), np.array(runs).T, strict=True):
                spread = f"{values.min():.3f} to {values.max():.3f}"
                print(f"{load.__name__} {name}: {statistics.median(values):.3f} ({spread})")


def saved_once(question, gold, seed, cache):
    sent, kinds = [], sorted(set(gold.values()))
    kind = bool if kinds == [False, True] else rlmc.Labels(kinds)
    result = rlmc.run(
        lambda P: P.documents().map_llm(f"{question} {{text}}", x=kind),
        list(gold),
        model=fake_model({question: lambda text: sent.append(text) or gold[text]}, price=PRICE),
        accuracy=0.95,
        seed=seed,
        cache=cache,
        record=False,
    )
    right = sum(row["x"] == gold[row["text"]] for row in result.value)
    floor = (PRICE[0] * sum(map(count_tokens, gold)) + PRICE[1] * len(gold)) / 1e6
    return 1 - len(sent) / len(gold), right / len(gold), result.usage.usd / floor


def guarantees(data, seeds):
    """On arrays, through the training and the test that a run uses, with words alone."""
    from rlmc.models.features import Words

    gold = list(dict(sms(data)[1]).items())[:GUARANTEED_ROWS]
    texts, clean = [(text,) for text, _ in gold], np.array([label for _, label in gold])
    words = Words(texts)(texts)
    noisy = clean ^ (np.random.default_rng(0).random(len(clean)) < NOISE)
    for name, truth in (("clean", clean.astype(int)), ("noisy", noisy.astype(int))):
        for target in TARGETS:
            runs = [asyncio.run(on_arrays(words, truth, target, s)) for s in range(seeds or 200)]
            report(name, target, runs)


async def on_arrays(words, truth, target, seed):
    from rlmc.runtime.cascades.training import Pool, Training
    from rlmc.statistics.sequential import Goal, Labelled, decide

    rng, goal = np.random.default_rng(seed), Goal(0.05, **target)
    order = rng.permutation(len(truth))
    words, truth, sent = words[order], truth[order], np.zeros(len(truth), bool)
    decided = np.full(len(truth), -1)

    async def ask(rows):
        sent[rows] = True
        return truth[rows]

    async def no_meanings(rows):
        return None

    training = Training(Pool(words, np.ones(len(truth))), goal, ask, no_meanings, 50)
    if classifier := await training.run():
        rest, known = np.flatnonzero(~sent), Labelled(sent.sum(), truth[sent].sum())
        guesses = classifier.guess(words[rest])
        decided[rest] = await decide(goal, known, guesses, rng, lambda at: ask(rest[at]))
    sent |= decided < 0
    got = np.where(sent, truth, decided)
    return {
        "accuracy": (got == truth).mean(),
        "precision": (got & truth).sum() / got.sum(),
        "recall": (got & truth).sum() / truth.sum(),
        "saved": 1 - sent.mean(),
    }


def log(lines):
    def is_alert(text):
        return any(words in text for words in ALARMING)

    lots, alerts, sent = random.Random(0), 0, []
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder) / "service.log", "w") as file:
            for n in range(lines):
                alerts += (alert := lots.random() < 0.01)
                message = lots.choice(ALERTS if alert else USUAL)
                clock = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(1.7e9 + n // 10))
                said = message.format(n=n, ms=lots.randrange(1, 900))
                print(clock, f"node-{lots.randrange(40)}", said, file=file)
        cpu, wall = time.process_time(), time.monotonic()
        result = rlmc.run(
            lambda P: P.lines().filter_llm("An alert? {text}").using(precision=0.95, recall=0.95),
            rlmc.load(path),
            model=fake_model({"alert": lambda text: sent.append(None) or is_alert(text)}),
            cache=Path(folder) / "cache",
        )
    right = sum(is_alert(row["text"]) for row in result.value)
    print(
        f"never sent {1 - len(sent) / lines:.2%}, precision {right / len(result.value):.4f}, "
        f"recall {right / alerts:.4f}, {time.process_time() - cpu:.0f} s of CPU, "
        f"{time.monotonic() - wall:.0f} s in all, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB\n"
        f"{result.approximations}"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["savings", "guarantees", "log"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--lines", type=int, default=1_000_000)
    args = parser.parse_args()
    if args.what == "log":
        log(args.lines)
    else:
        (savings if args.what == "savings" else guarantees)(args.data, args.seeds)


if __name__ == "__main__":
    main()
