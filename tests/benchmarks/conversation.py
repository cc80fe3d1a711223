"""Search speed in a long conversation, and what a turn costs.

    python -m tests.benchmarks.conversation DATA [--keep FOLDER]

DATA holds locomo/{turns,qa}.jsonl. LoCoMo's turns are repeated until they fill 2.4 MB. The root
model is a script that searches, reads around the best hit and answers. It shows cost, not quality.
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
from tests.provider import Provider, text_of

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
    computing = time.process_time()
    for question in questions:
        started = time.perf_counter()
        memory.search(question, k=10)
        times.append(1000 * (time.perf_counter() - started))
    computing = 1000 * (time.process_time() - computing) / len(questions)
    median, p95 = np.percentile(times, [50, 95])
    memory.append("user", questions[0])
    started = time.perf_counter()
    memory.search(questions[1])
    after = 1000 * (time.perf_counter() - started)
    print(
        f"{name} search: median {median:.1f} ms, p95 {p95:.1f} ms, CPU {computing:.1f} ms; "
        f"just after an append {after:.0f} ms; the first {first:.1f} s"
    )


def play_root(call):
    messages = call.body["messages"]
    question = text_of(messages[1]).partition("Question: ")[2].partition("\n")[0]
    code = [
        f"hits = search({question!r})\nprint(hits)",
        "print(around(hits[0]['id']))",
        "Final = hits[0]['text']",
    ][len(messages) // 2 - 1]
    call.reply = f"```python\n{code}\n```"


def replay(memory, questions):
    with Provider({"# Each turn": ""}, after=play_root) as provider:
        results = [memory.reply(q, model=provider.model(), cache=False) for q in questions]
    assert all(result.complete for result in results)
    first = np.mean([call.input_tokens for call in provider.calls[::3]])
    used = np.mean([result.usage.tokens for result in results])
    whole = np.mean([result.details["history_tokens"] for result in results])
    print(
        f"{len(memory):,} turns: first prompt {first:,.0f} tokens; a reply {used:,.0f}; "
        f"the whole history {whole:,.0f}; saved {1 - used / whole:.1%}"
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
        growing = rlmc.Memory(Path(scratch, "growing"), embeddings=False)
        one = [turn for turn in turns if turn["sample_id"] == turns[0]["sample_id"]]
        for part in one[:20], one[20:]:
            for turn in part:
                growing.append(turn["speaker"], turn["text"])
            replay(growing, questions[:10])
        replay(rlmc.Memory(folder, embeddings=False), questions[:10])
    print("load average: {:.1f} {:.1f} {:.1f}".format(*os.getloadavg()))


if __name__ == "__main__":
    main()
