"""Finding join candidates among 100,000 x 100,000 generated product names.

python -m tests.benchmarks.candidates [ROWS]
"""

import itertools
import json
import random
import resource
import string
import sys
import time

from rlmc.models.similarity import Neighbours


def names(count, dice):
    """Pairs of spellings of one product. Words are drawn by Zipf's law, as real ones are."""
    words = [
        "".join(dice.choices("etaoinshrdlucmfwyp", k=dice.randint(3, 9))) for _ in range(20_000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for _ in range(count):
        code = "".join(dice.choices(string.ascii_uppercase + string.digits, k=6))
        name = dice.choices(words, cum_weights=weights, k=6)
        other = [*dice.sample(name, 4), dice.choice(words), f"{code[:3]}-{code[3:]}"]
        yield json.dumps(" ".join([*name, code])), json.dumps(" ".join(other))


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100_000
    left, right = zip(*names(count, random.Random(0)), strict=True)
    started = time.monotonic()
    found = sum(at in near for at, near in enumerate(Neighbours(right).nearest(left, 10)))
    seconds, peak = time.monotonic() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{count:,} x {count:,}: {seconds:.0f} s, {peak / 1024:.0f} MB, recall {found / count:.3f}"
    )


if __name__ == "__main__":
    main()
