"""What `pack="auto"` chooses over many seeds, what its check costs, and what votes buy.

python -m tests.benchmarks.checking [--seeds 100]

The models are stand-ins that make up their mistakes. Nothing here measures a real model's answers.
"""

import argparse
import logging
import re
from collections import Counter

import rlmc
from tests.runtime.moody import accuracy, label, noisy, tickets, tiring

STAND_INS = {
    "tires": lambda: tiring(noise=0.05),
    "is noisy": lambda: noisy(0.05),
}


def run(stand_in, rows, seed=0, **options):
    return rlmc.run(label(**options), rows, model=stand_in.model, cache=False, seed=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds, rows = parser.parse_args().seeds, tickets(5000)
    logging.getLogger("rlmc").setLevel(logging.ERROR)
    for name, make in STAND_INS.items():
        usual = run(make(), rows)
        for options in ({}, {"pack": "auto"}, {"votes": 3}):
            result = run(make(), rows, **options) if options else usual
            bill = result.usage.usd / usual.usage.usd
            print(
                f"{name} {options}: {accuracy(result):.3f} right, {bill:.2f} of the bill, ", end=""
            )
            print(f"{result.usage.calls} requests", flush=True)
    for name, make in STAND_INS.items():
        sizes = Counter()
        for seed in range(seeds):  # each has rows of its own, just more than a check takes
            [note] = run(make(), tickets(201 * (seed + 1), 201 * seed), seed, pack="auto").notes
            sizes[int(found[1]) if (found := re.search(r"chose packs of (\d+)", note)) else 1] += 1
        print(f"A model that {name}, size: seeds", dict(sorted(sizes.items())), flush=True)


if __name__ == "__main__":
    main()
