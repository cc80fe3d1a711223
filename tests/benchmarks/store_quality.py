"""How well search finds what people judged relevant, on Cranfield and LoCoMo.

    python -m tests.benchmarks.store_quality DATA

DATA holds cranfield/{corpus,queries,qrels}.jsonl and locomo/{turns,qa}.jsonl. The weights in
rlmc/store/ranking.py were chosen on the first, third, ... Cranfield queries and LoCoMo
conversations. The others are held out.
"""

import argparse
import json
import math
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import rlmc


def table(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def dcg(gains):
    return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains))


def cranfield(data, store):
    """nDCG@10 for each query, in groups of one."""
    store.add({"id": row["id"], "text": row["text"]} for row in table(data / "corpus.jsonl"))
    gains = defaultdict(dict)
    for judged in table(data / "qrels.jsonl"):
        gains[judged["query_id"]][judged["doc_id"]] = judged["gain"]
    for query in table(data / "queries.jsonl"):
        wanted = gains[query["id"]]
        found = [wanted.get(hit["id"], 0) for hit in store.search(query["text"], k=10)]
        yield [dcg(found) / dcg(sorted(wanted.values(), reverse=True)[:10])]


def locomo(data, folder, embeddings):
    """Evidence recall@20 for each answerable question, grouped by conversation."""
    turns, questions = table(data / "turns.jsonl"), table(data / "qa.jsonl")
    for name in dict.fromkeys(turn["sample_id"] for turn in turns):
        memory = rlmc.Memory(folder / name, embeddings=embeddings)
        for turn in turns:
            if turn["sample_id"] == name:
                memory.append(turn["speaker"], turn["text"], id=turn["dia_id"])
        yield [
            recall(set(question["evidence"]), memory.search(question["question"], k=20))
            for question in questions
            if question["sample_id"] == name and question["category"] != 5 and question["evidence"]
        ]


def recall(evidence, hits):
    return len(evidence & {hit["id"] for hit in hits}) / len(evidence)


def report(name, groups):
    groups = list(groups)
    parts = {"tuned on": groups[::2], "held out": groups[1::2], "all": groups}
    scores = (f"{part} {mean(s for g in some for s in g):.3f}" for part, some in parts.items())
    print(f"{name}: {', '.join(scores)}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    for name, embeddings in ("keywords", False), ("fused", True):
        with tempfile.TemporaryDirectory() as scratch:
            store = rlmc.Store(Path(scratch, "store"), embeddings=embeddings)
            report(f"Cranfield, {name}", cranfield(args.data / "cranfield", store))
            report(f"LoCoMo, {name}", locomo(args.data / "locomo", Path(scratch), embeddings))


if __name__ == "__main__":
    main()
