"""Peak memory and CPU time of each kind of plan, at a tenth of the rows and at all of them.

python -m tests.benchmarks.memory [ROWS [PLAN...]]
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.throughput import questions, served

LABEL = 'P.lines().map_llm("What does this ask for? {text}", kind=Literal["person", "place"])'
HEAD = """from typing import Literal
import rlmc

@rlmc.program
def main(P):
    rows = P.lines()
    return """
PLANS = {
    "label": LABEL,
    "stream": LABEL,
    "sort": 'rows.sort("text", descending=True)',
    "distinct": 'rows.distinct("text")',
    "group": 'rows.group_by("text").agg(n="count()")',
    "join": 'rows.join(rows.select("text", at="offset"), on="text")',
    "semi": 'rows.join(rows.select("file"), on="file", how="semi")',
    "anti": 'rows.join(rows.select(text="text + \'!\'"), on="text", how="anti")',
    "outer": 'rows.where("line % 3 > 0").join(rows.where("line % 3 < 2"), on="text", how="outer")',
    "semi_llm": 'rows.join_llm(rows.limit(1), "{left.text} ask for {right.text}?", how="semi")',
    "union": 'rows.where("line % 2 == 0").union(rows.where("line % 2 == 1"))',
    "window": 'rows.group_by("text").derive(at="row_number()", after="lead(line)", n="count()")',
    "median": 'rows.derive(k="line % 10").group_by("k").derive(middle="median(offset)")',
    "first": 'rows.group_by("text").limit(1)',
    "chunks": 'rows.chunks("text")',
    "when": f'{LABEL}.using(when="line % 2 == 0")',
    "value": 'rows.derive(n=rows.count()).map_llm("What does this ask for? {text} {n}", '
    "kind=rlmc.Labels(rows.limit(1).select(label=\"'person'\")))",
    "themes": 'rows.cluster_llm("What does this ask for? {text}")',
    "skewed": 'rows.limit(1).join(rows.select("file", at="offset"), on="file")',
}
STREAM = """import sys, rlmc
from program import main
model = rlmc.Model("openai/sim", api_base=sys.argv[2], price=(0.25, 2))
rows = rlmc.stream(main, rlmc.load(sys.argv[1]), model=model, budget=rlmc.Budget(usd=100))
with open("out.jsonl", "w") as out:
    out.writelines(f"{row}\\n" for row in rows)
"""
COMMAND = "import sys; from rlmc.cli.main import main; sys.exit(main())"
# Linux starts a child's `ru_maxrss` at its parent's peak, so the child reports its own.
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"


def measure(plan, count, url):
    """In a process of its own, with an empty cache. Every plan writes one row for each it reads."""
    with tempfile.TemporaryDirectory() as scratch:
        file = questions(Path(scratch, "in.txt"), count)
        Path(scratch, "program.py").write_text(HEAD + PLANS[plan])
        flags = f"--model sim --api-base {url} --price 0.25,2 --max-usd 100 --out out.jsonl"
        command = COMMAND, "run", "program.py", file, *flags.split()
        code, *words = (STREAM, file, url) if plan == "stream" else command
        figures = measured(scratch, code, *words)
        with open(Path(scratch, "out.jsonl")) as out:
            assert sum(1 for _ in out) == count
    return f"{count:>9,} rows {figures}"


def measured(scratch, code, *words):
    process = subprocess.Popen(
        [sys.executable, "-c", PEAK + code, *words],
        cwd=scratch,
        env=os.environ | {"RLMC_CACHE": scratch},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    peak = int(re.search(rb"VmHWM:\s*(\d+)", process.stdout.read())[1])
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, words
    return f"{peak / 1024:4.0f} MB {used.ru_utime + used.ru_stime:5.1f} s"


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with served() as (model, _):
        for name in sys.argv[2:] or PLANS:
            figures = [measure(name, count, model.api_base) for count in (most // 10, most)]
            print(f"{name:9}", *figures, sep="   ", flush=True)
    print(f"load average {os.getloadavg()[0]:.1f}")
