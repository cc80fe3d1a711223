"""Search speed in a long conversation, and what a turn costs.

    python tests/benchmarks/conversation.py DATA [--keep FOLDER]

DATA holds locomo/{turns,qa}.jsonl. LoCoMo's turns are repeated until they fill 2.4 MB.
"""

import argparse
import itertools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import rlmc

SIZE = 2_400_000


def table(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def fill(memory, turns):
    size, started = 0, time.perf_counter()
    for turn in itertools.cycle(turns):
        memory.append(turn["speaker"], turn["text"])
        size += len(turn["text"].encode())
        if size >= SIZE:
            break
    each = 1000 * (time.perf_counter() - started) / len(memory)
    print(f"{len(memory):,} turns, {size:,} bytes; append: {each:.2f} ms")


def time_search(name, memory, questions):
    started = time.perf_counter()
    memory.search("The first search brings the indexes up to date.")
    first, times = time.perf_counter() - started, []
    for question in questions:
        started = time.perf_counter()
        memory.search(question, k=10)
        times.append(1000 * (time.perf_counter() - started))
    median, p95 = np.percentile(times, [50, 95])
    memory.append("user", questions[0])
    started = time.perf_counter()
    memory.search(questions[1])
    after = 1000 * (time.perf_counter() - started)
    print(
        f"{name} search: median {median:.1f} ms, p95 {p95:.1f} ms; "
        f"just after an append {after:.0f} ms; the first {first:.1f} s"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep", type=Path, help="keep the conversation here, to use again")
    args = parser.parse_args()
    turns = table(args.data / "locomo/turns.jsonl")
    questions = [row["question"] for row in table(args.data / "locomo/qa.jsonl")][::4]
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch, "long")
        if not len(memory := rlmc.Memory(folder)):
            fill(memory, turns)
        time_search("keyword", rlmc.Memory(folder, embeddings=False), questions)
        time_search("fused", rlmc.Memory(folder, embeddings=True), questions)
    print("load average: {:.1f} {:.1f} {:.1f}".format(*os.getloadavg()))


if __name__ == "__main__":
    main()
