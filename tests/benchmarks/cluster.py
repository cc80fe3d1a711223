"""Two single-threaded Dask workers against one, and what each task costs the driver.

python -m tests.benchmarks.cluster [ROWS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import psutil

import rlmc
from rlmc.models.model import EMBEDDED
from tests.benchmarks.throughput import kinds, questions, served
from tests.runtime.cluster.local_cluster import LocalCluster

FILES, LINES = 40, 50_000


def asked_for(P):
    kind = Literal["person", "place", "number"]
    return P.lines().map_llm("What kind of answer does this question ask for? {text}", kind=kind)


def matches(P):
    return P.grep(r"seat \d+777 ").select("text", "file")


def measure(name, cluster, count, program, data, **options):
    """Returns the value and the seconds, from the call to the result."""
    scheduler = psutil.Process(cluster.scheduler.pid)

    def clocks():
        return time.perf_counter(), time.process_time(), sum(scheduler.cpu_times()[:2])

    before = clocks()
    result = rlmc.run(program, data, cluster=cluster.address, cache=False, **options)
    wall, driving, scheduling = (end - start for start, end in zip(before, clocks(), strict=True))
    line = f"{name:28} {count / wall:11,.1f} rows a second in {wall:4.1f} s; CPU seconds: "
    print(f"{line}driver {driving:.2f}, scheduler {scheduling:.2f}; {result.usage.calls} requests")
    return result.value, wall


def main(count, folder):
    rows = questions(folder / "rows.txt", count)
    (many := folder / "many").mkdir()
    for number in range(FILES):
        questions(many / f"{number}.txt", LINES)
    with LocalCluster() as cluster:
        embedded, grep = [], []
        for workers in "one worker", "two workers":
            cluster.add(1)
            rlmc.run(
                asked_for, "Who loads it?", model=EMBEDDED, cluster=cluster.address, cache=False
            )
            rlmc.run(matches, many, cluster=cluster.address, cache=False)  # loads the readers
            label = f"embedded model, {workers}"
            embedded.append(measure(label, cluster, count, asked_for, rows, model=EMBEDDED))
            grep.append(measure(f"grep, {workers}", cluster, FILES * LINES, matches, many))
        for name, [(one, slow), (two, fast)] in ("embedded model", embedded), ("grep", grep):
            assert one == two
            print(f"{name}: two workers are {slow / fast:.2f} times as fast, with the same rows")
        measure("lines", cluster, FILES * LINES, lambda P: P.lines().count(), many)
        with served() as (model, _):
            rlmc.run(kinds, "Who loads it?", model=model, cluster=cluster.address, cache=False)
            options = {"model": model, "budget": rlmc.Budget(usd=100)}
            measure("provider", cluster, LINES, kinds, many / "0.txt", **options)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 640, Path(scratch))
