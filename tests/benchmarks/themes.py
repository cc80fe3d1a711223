"""What finding themes costs, as a multiple of labelling with themes that are known by name.

python -m tests.benchmarks.themes DATA [SEEDS]

`fake_model` answers with TREC's own labels, so this says nothing of a model's themes.
"""

import json
import statistics
import sys
from pathlib import Path

import rlmc
from rlmc.testing import fake_model
from tests.benchmarks.peers import KINDS

ASK = "What is asked for? {text}"


def measure(title, rows, seeds):
    options = {"model": fake_model({"asked for": rows.get}, (0.25, 2)), "cache": False}
    labels = rlmc.Labels(list(KINDS.values()))
    known = rlmc.run(lambda P: P.documents().map_llm(ASK, theme=labels), list(rows), **options)
    ratios, exact = [], 0
    for seed in range(seeds):
        found = rlmc.run(
            lambda P: P.documents().cluster_llm(ASK, k=8), list(rows), seed=seed, **options
        )
        ratios.append(found.usage.usd / known.usage.usd)
        exact += found.value == known.value
    print(
        f"{len(rows):,} {title}: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to "
        f"{max(ratios):.2f}); every row has its label in {exact} of {seeds} seeds",
        flush=True,
    )


if __name__ == "__main__":
    lines = Path(sys.argv[1], "trec/train.jsonl").read_text().splitlines()
    trec = list({r["text"]: KINDS[r["coarse"]] for r in map(json.loads, lines)}.items())
    seeds = int(sys.argv[2]) if sys.argv[2:] else 5
    for size in 50, 100, 200, 500, 1000, len(trec):
        measure("questions", dict(trec[:size]), seeds)
    for size in 20, 200:
        long = {f"{text} " * (4000 // (len(text) + 1)): kind for text, kind in trec[:size]}
        measure("questions repeated to 4,000 characters", long, seeds)
