"""What batches and a learned cascade cost, against the floor.

    python -m tests.benchmarks.batches DATA

The provider is simulated, and the data's own labels stand in for the model.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import rlmc
from rlmc.tokens import count_tokens
from tests.batch_provider import BatchProvider
from tests.provider import PRICE

SEEDS = 5


def spam(P):
    return P.documents().filter_llm("Is this message spam? {text}")


def measure(is_spam, **options):
    """The provider's bill over the floor, the jobs, and the share of rows that are right."""
    floor = (sum(map(count_tokens, is_spam)) * PRICE[0] + len(is_spam) * PRICE[1]) / 1e6
    rules = {"spam": lambda text: is_spam[text]}
    with BatchProvider(rules) as provider, tempfile.TemporaryDirectory() as cache:
        model = provider.model()
        result = rlmc.run(spam, list(is_spam), model=model, batch=True, cache=cache, **options)
    found = {row["text"] for row in result.value}
    right = statistics.mean((text in found) == label for text, label in is_spam.items())
    return provider.billed.usd / 2 / floor, len(provider.jobs), right


def main(data):
    rows = map(json.loads, Path(data, "sms/sms.jsonl").read_bytes().splitlines())
    is_spam = {row["text"].strip(): row["label"] == "spam" for row in rows}
    line = "{}: {:.3f} times the floor, {} jobs, {:.1%} right"
    print(f"{len(is_spam):,} distinct messages")
    print(line.format("exact", *measure(is_spam)))
    for seed in range(SEEDS):
        figures = measure(is_spam, accuracy=0.95, seed=seed)
        print(line.format(f"accuracy 0.95, seed {seed}", *figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
