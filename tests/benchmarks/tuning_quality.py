"""Held-out scores before and after tuning the embedded model's prompts.

    python -m tests.benchmarks.tuning_quality sms SMS.jsonl
    python -m tests.benchmarks.tuning_quality reviews Reviews.csv

The SMS Spam Collection has the columns text and label. SemBench's movie reviews have reviewText
and scoreSentiment. The sample has as many rows of one label as of the other, so chance is 0.5.
The candidate instructions are model-written, and were fixed before any of them was scored.
"""

import argparse
import logging
import os
import random
import time
from typing import Literal

import rlmc


def sms(P):
    return P.rows().filter_llm("Is this message spam? {text}").using(name="label")


def reviews(P):
    question = "Is this movie review positive or negative? {text}"
    return P.rows().map_llm(question, label=Literal["positive", "negative"])


SETS = {
    "sms": (
        sms,
        lambda row: (row["text"], row["label"] == "spam"),
        [
            "Is this message an advertisement?",
            "Does this message offer a prize, a product or a paid service?",
            "Was this message sent by a company rather than by a friend?",
            "Does this message tell the reader to call or text a number?",
        ],
    ),
    "reviews": (
        reviews,
        lambda row: (row["reviewText"], row["scoreSentiment"].lower()),
        [
            "What is the sentiment of this review?",
            "Overall, is the critic's opinion of the film positive or negative?",
            "Would the critic give this film a positive or a negative rating?",
            "How does the reviewer feel about the movie?",
        ],
    ),
}


def balanced(pairs, rows):
    rng, sample = random.Random(0), []
    for label in sorted(set(pairs.values())):
        texts = [text for text, own in pairs.items() if own == label]
        sample += [{"text": text, "label": label} for text in rng.sample(texts, rows // 2)]
    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SETS)
    parser.add_argument("path")
    parser.add_argument("--rows", type=int, default=145)
    parser.add_argument("--held-out", type=int, default=100)
    parser.add_argument("--demos-only", action="store_true", help="try no instructions")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rlmc.tuning").setLevel(logging.INFO)
    program, read, instructions = SETS[args.name]
    table = rlmc.run(lambda P: P.rows(), rlmc.load(args.path), cache=False).value
    sample = balanced(dict(map(read, table)), args.rows)
    started = time.monotonic()
    tuning = rlmc.tune(
        program,
        sample,
        metric="accuracy",
        instructions=[] if args.demos_only else instructions,
        holdout=args.held_out / args.rows,
        model="local/google/flan-t5-base",
        cache=False,
    )
    print(f"{tuning}\n{time.monotonic() - started:.0f} s at load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
