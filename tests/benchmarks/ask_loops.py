"""What a root model's loop over rlm() costs, beside an operator and beside one request a call.

    python -m tests.benchmarks.ask_loops TREC_TRAIN.jsonl

The provider is simulated: this measures requests, dollars and time, never answers.
"""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import rlmc
from tests.provider import Provider

KINDS = ["ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM"]
RUBRIC = (
    "Say what kind of answer the question asks for. ABBR is an abbreviation or what one stands "
    "for, DESC a definition, reason or manner, ENTY a thing, HUM a person or group, LOC a place "
    "and NUM a number or date. Reply with the label alone."
)
LOOP = f"Final = Counter(rlm({RUBRIC!r} + '\\n' + line) for line in P.splitlines())"
OPERATOR = (
    f"rows = P.lines().map_llm({RUBRIC + ' {text}'!r}, kind=Literal{KINDS}).collect()\n"
    "Final = Counter(row['kind'] for row in rows)"
)
WAYS = {
    "map_llm": (OPERATOR, None),
    "a loop over rlm()": (LOOP, None),
    "the loop with pack=1": (LOOP, 1),
}


def main(data):
    rows = [json.loads(line) for line in Path(data).read_text(encoding="utf-8").splitlines()]
    gold = {row["text"]: row["coarse"] for row in rows}
    texts = [row["text"] for row in rows[:2000]]
    rules = {"Say what kind": lambda text: gold[text.rpartition("\n")[2]]}
    with tempfile.TemporaryDirectory() as folder, Provider(rules) as provider:
        os.environ["RLMC_CACHE"], path = folder, Path(folder, "count.rlm")

        def run(code, P, pack=None):
            path.write_text(f"# rlmc program, format 1\n{code}")
            return rlmc.rerun(path, P, model=provider.model(), cache=False, pack=pack)

        run(OPERATOR, texts[0])  # imports
        for name, (code, pack) in WAYS.items():
            start = time.perf_counter()
            result = run(code, "\n".join(texts), pack)
            seconds = time.perf_counter() - start
            assert result.value == Counter(gold[text] for text in texts)
            print(f"{name}: {result.usage}, {seconds:.1f} s")
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
