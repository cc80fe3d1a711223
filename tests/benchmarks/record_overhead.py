"""What a record costs in CPU time: python -m tests.benchmarks.record_overhead

Answers come from a warm cache, which is when a record's share of the work is largest.
"""

import logging
import os
import tempfile
import time

import dspy

import rlmc
from tests.report.examples import items, model, parity

ROUNDS = 5


def counts(P):
    return parity(P).where("line > 0").group_by("kind").agg(n="count()")


def compare(name, work, times):
    """The least CPU time of several rounds, with records and without in turn."""
    work()
    spent = {"0": [], "1": []}
    for setting in "01" * ROUNDS:
        os.environ["RLMC_RECORD"] = setting
        start = time.process_time()
        for _ in range(times):
            work()
        spent[setting].append(1000 * (time.process_time() - start) / times)
    print(f"{name}: {min(spent['0']):.1f} ms without a record, {min(spent['1']):.1f} ms with one")


if __name__ == "__main__":
    logging.getLogger("rlmc").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RLMC_CACHE"] = folder
        dspy.configure(lm=model().name)
        rows, module = items(range(100_000)), rlmc.program(counts)
        compare("100,000 rows", lambda: rlmc.run(counts, rows, pack=500), 1)
        compare("one row", lambda: rlmc.run(counts, "item 1"), 50)
        compare("one row, in a module's call", lambda: module(P="item 1"), 50)
        print(f"load average {os.getloadavg()[0]:.1f}")
