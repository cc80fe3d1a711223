"""rlmc beside LOTUS, and the SemBench movie queries, against the simulated provider.

    python -m tests.benchmarks.peers DATA --lotus PATH/TO/ITS/python

The provider answers from gold labels, so this measures cost and speed, never answer quality.
DATA holds trec/, sms/, abt-buy/ and sembench-movie/, as docs/performance.md describes.
"""

import argparse
import csv
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import rlmc
from rlmc.tokens import count_tokens
from tests.provider import PRICE, Provider

KIND = "What kind of answer does this question ask for?"
SPAM = "Is this message unsolicited advertising?"
KINDS = {
    "ABBR": "abbreviation",
    "DESC": "description",
    "ENTY": "entity",
    "HUM": "person",
    "LOC": "location",
    "NUM": "number",
}
QUERIES = {
    "map": f'map_llm("{KIND} {{text}}", kind=Literal{list(KINDS.values())})'
    '.group_by("kind").agg(n="count()")',
    "filter": f'filter_llm("{SPAM} {{text}}").count()',
}
FOR_LOTUS = {
    "map": f"{KIND} {{text}} Answer with one of: {', '.join(KINDS.values())}",
    "filter": f"{SPAM} {{text}}",
    "join": "{text:left} and {text:right} have opposite sentiments",
}
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT |= {"OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def slow(call):
    time.sleep(0.3 + 0.01 * count_tokens(call.reply))


def lotus_rules(answer):
    """The shortest replies that LOTUS accepts."""

    def reply(prompt):
        found = answer(*re.findall("«(.*?)»\n", prompt, re.DOTALL))
        return f"Answer: {found}" if isinstance(found, bool) else found

    return {"Context:": reply}


def timed(command, provider):
    environment = ENVIRONMENT | {"OPENAI_BASE_URL": provider.url}
    started = time.monotonic()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout.splitlines()[-1]), time.monotonic() - started


def run_lotus(python, operator, file, answer, after=None):
    job = {"operator": operator, "file": str(file), "instruction": FOR_LOTUS[operator]}
    with Provider(lotus_rules(answer), after=after) as provider:
        script = Path(__file__).with_name("lotus_side.py")
        return *timed([python, script, json.dumps(job)], provider), provider.billed


def write_rows(folder, texts):
    file = folder / "rows.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return file


def race(name, operator, rows, lotus, folder):
    gold, file = dict(rows), write_rows(folder, (text for text, _ in rows))
    expected = Counter(gold[text] for text, _ in rows)
    expected = expected if operator == "map" else expected[True]
    floor = (sum(map(count_tokens, gold)) * PRICE[0] + len(gold) * PRICE[1]) / 1e6
    program = folder / "program.py"
    head = "from typing import Literal\nimport rlmc\n@rlmc.program\n"
    program.write_text(f"{head}def main(P): return P.rows().{QUERIES[operator]}\n")
    with Provider({KIND: gold.get, SPAM: gold.get}, after=slow) as provider:
        command = [Path(sys.executable).with_name("rlmc"), "run", program, file, *provider.flags()]
        options = ["--concurrency", "64", "--cache", tempfile.mkdtemp(dir=folder), "--json"]
        result, seconds = timed([*command, *options], provider)
    value = result["value"]
    assert ({r["kind"]: r["n"] for r in value} if operator == "map" else value) == expected
    ours = provider.billed
    line = f"{name}, {len(rows):,} rows: rlmc {ours.calls} requests, {ours.usd / floor:.2f}x floor"
    line += f", {seconds:.1f} s"
    if lotus:
        value, theirs_seconds, theirs = run_lotus(lotus, operator, file, gold.get, slow)
        assert value == expected
        line += f"; LOTUS {theirs.calls} requests, {theirs.usd / floor:.2f}x floor"
        line += f", {theirs_seconds:.1f} s; {theirs_seconds / seconds:.1f}x faster"
    print(line, flush=True)


def abt_buy(data):
    abt, buy = ({r["id"]: r["name"] for r in table(data / f"{n}.csv")} for n in ("abt", "buy"))
    gold = {(m["abt_id"], m["buy_id"]) for m in table(data / "matches.csv")}
    names = {(abt[a], buy[b]) for a, b in gold}

    def program(P):
        question = "Are {left.name} and {right.name} the same product?"
        return P["abt"].rows().join_llm(P["buy"].rows(), question, candidates=10)

    inputs = {name: data / f"{name}.csv" for name in ("abt", "buy")}
    with Provider({"same product": lambda a, b: (a, b) in names}) as provider:
        rows = rlmc.run(program, inputs, model=provider.model(), cache=False).value
    found = {(str(row["left.id"]), str(row["right.id"])) for row in rows}
    recall = len(found & gold) / len(gold)
    print(f"Abt-Buy, {len(abt):,} x {len(buy):,}: recall {recall:.3f}, {provider.billed}")


def agrees(name, rows, truth):
    """Q9 and Q10 are judged against human scores, so here only their keys can be checked."""
    found = [
        tuple(f"{v:.4f}" if isinstance(v, float) else str(v) for v in r.values()) for r in rows
    ]
    gold = [tuple(row.values()) for row in truth]
    if name == "q4":
        return found == [(f"{float(gold[0][0]):.4f}",)]
    if name in ("q9", "q10"):
        return {row[0] for row in found} == {row[0] for row in gold}
    limit = {"q1": 5, "q2": 5, "q5": 10, "q6": 10}.get(name)
    return (
        len(found) == limit and set(found) <= set(gold) if limit else sorted(found) == sorted(gold)
    )


def sembench(data, lotus, folder):
    reviews = table(data / "Reviews.csv")
    liked = {row["reviewText"]: row["scoreSentiment"] == "POSITIVE" for row in reviews}
    rules = {
        "clearly positive": liked.get,
        "same sentiment": lambda a, b: liked[a] == liked[b],
        "opposite sentiments": lambda a, b: liked[a] != liked[b],
        "review's sentiment": lambda text: "POSITIVE" if liked[text] else "NEGATIVE",
        "How much": lambda text: 4 if liked[text] else 2,
    }
    programs, bills = runpy.run_path("programs/sembench_movies.py"), {}
    for name in (f"q{number}" for number in range(1, 11)):
        with Provider(rules) as provider:
            result = rlmc.run(
                programs[name], data / "Reviews.csv", model=provider.model(), cache=False
            )
        truth = table(data / "ground_truth" / f"{name.upper()}.csv")
        assert agrees(name, result.value, truth), name
        bills[name] = provider.billed
        print(f"SemBench {name.upper()}: {len(result.value):,} rows, {bills[name]}", flush=True)
    if lotus:
        texts = [
            row["reviewText"] for row in reviews if row["id"].startswith("ant_man_and_the_wasp_q")
        ]
        sample = texts[:: len(texts) // 25][:25]
        *_, billed = run_lotus(
            lotus, "join", write_rows(folder, sample), rules["opposite sentiments"]
        )
        whole = billed.usd / billed.calls * len(texts) ** 2
        print(
            f"Q7 in LOTUS: {billed} on a sample, so ${whole:.2f} for {len(texts) ** 2:,} pairs; "
            f"rlmc pays 1/{whole / bills['q7'].usd:.0f} of that"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--lotus", help="the Python of an environment that has lotus-ai")
    args = parser.parse_args()
    trec = [(row["text"], KINDS[row["coarse"]]) for row in table(args.data / "trec/train.jsonl")]
    sms = [(r["text"].strip(), r["label"] == "spam") for r in table(args.data / "sms/sms.jsonl")]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["RLMC_CACHE"] = scratch
        abt_buy(args.data / "abt-buy")
        sembench(args.data / "sembench-movie", args.lotus, folder)
        for size in (1000, None):
            race("TREC map", "map", trec[:size], args.lotus, folder)
            race("SMS filter", "filter", sms[:size], args.lotus, folder)


if __name__ == "__main__":
    main()
