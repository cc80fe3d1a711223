"""How fast, and in how much memory, each view reads a generated file.

python -m tests.benchmarks.read_files [ROWS]
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rlmc.inputs import load

VIEWS = {
    "lines": ("a.txt", lambda source: source.lines()),
    "grep": ("a.txt", lambda source: source.grep(r"seat \d+77 ", 2, False)),
    "chunks": ("a.txt", lambda source: source.chunks(500, 0, None)),
    "CSV rows": ("a.csv", lambda source: source.rows()),
    "JSONL rows": ("a.jsonl", lambda source: source.rows()),
    "JSON array rows": ("a.json", lambda source: source.rows()),
}


def generate(folder, count):
    def rows():
        for n in range(count):
            yield {"id": n, "price": n % 1000 / 4, "text": f"Who sat in seat {n} last night?"}

    def save(name, head, lines, tail=""):
        with open(folder / name, "w") as file:
            file.write(head)
            file.writelines(lines)
            file.write(tail)

    save("a.txt", "", (f"{row['text']}\n" for row in rows()))
    save("a.csv", "id,price,text\n", (",".join(map(str, row.values())) + "\n" for row in rows()))
    save("a.jsonl", "", (json.dumps(row) + "\n" for row in rows()))
    save("a.json", "[", ("," * bool(row["id"]) + json.dumps(row) for row in rows()), "]")


def measure(view, folder, count):
    name, build = VIEWS[view]
    start = time.process_time()
    table = build(load(folder / name))
    checked = time.process_time()
    for _ in table.read():
        pass
    end = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{view:16} check {checked - start:5.2f} s, read {end - checked:5.2f} s, "
        f"{count / (end - start):9,.0f} input rows a CPU second in all, {peak:3.0f} MB"
    )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    if sys.argv[2:]:  # one process a view, so that each has its own peak
        measure(sys.argv[2], Path(sys.argv[3]), count)
    else:
        with tempfile.TemporaryDirectory() as folder:
            generate(Path(folder), count)
            for view in VIEWS:
                subprocess.run([sys.executable, __file__, str(count), view, folder], check=True)
        print(f"load average {os.getloadavg()[0]:.1f}")
