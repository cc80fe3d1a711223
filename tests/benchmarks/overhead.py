"""What rlmc itself costs: start-up, CPU for each row, and the embedded model's speed.

python -m tests.benchmarks.overhead DATA
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import rlmc
from tests.benchmarks.peers import ENVIRONMENT, KIND, KINDS, QUERIES, table, write_rows
from tests.provider import Provider

RLMC = Path(sys.executable).with_name("rlmc")


def measure(*command):
    """When the process started, and its wall and CPU seconds."""
    before, started = os.times(), time.monotonic()
    subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True)
    after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return started, time.monotonic() - started, cpu


def labelling(folder, size):
    """Seconds until the first request, and CPU seconds in all."""
    program = folder / "program.py"
    head = "from typing import Literal\nimport rlmc\n@rlmc.program\n"
    program.write_text(f"{head}def main(P): return P.rows().{QUERIES['map']}\n")
    file = write_rows(folder, (f"Who sat in seat number {n} of the train?" for n in range(size)))
    with Provider({KIND: "person"}) as provider:
        options = [*provider.flags(), "--cache", tempfile.mkdtemp(dir=folder)]
        started, _, cpu = measure(RLMC, "run", program, file, *options)
    return provider.calls[0].arrived - started, cpu


def embedded(data):
    def program(P):
        return P.documents().map_llm(KIND + " {text}", kind=Literal[tuple(KINDS.values())])

    rows = table(data / "trec/test.jsonl")
    options = {"model": "local/google/flan-t5-base", "cache": False}
    rlmc.run(program, ["Who loads the model?"], **options)
    started = time.monotonic()
    found = rlmc.run(program, [row["text"] for row in rows], **options).value
    rate = len(rows) / (time.monotonic() - started)
    right = statistics.mean(
        a["kind"] == KINDS[b["coarse"]] for a, b in zip(found, rows, strict=True)
    )
    print(
        f"embedded model: {rate:.1f} of {len(rows)} TREC questions a second, accuracy {right:.2f}"
    )


def main():
    for name, command in [
        ("import rlmc", [sys.executable, "-c", "import rlmc"]),
        ("rlmc --help", [RLMC, "--help"]),
        ("rlmc run --help", [RLMC, "run", "--help"]),
    ]:
        print(f"{name}: {statistics.median(measure(*command)[1] for _ in range(5)):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RLMC_CACHE"] = scratch
        first = statistics.median(labelling(Path(scratch), 5000)[0] for _ in range(3))
        print(f"first request, of 5,000 rows: {first:.2f} s after starting")
        print(f"CPU, start-up included: {labelling(Path(scratch), 50_000)[1] / 50:.3f} ms a row")
        embedded(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
