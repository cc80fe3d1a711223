"""Rows a second against a simulated provider in a process of its own, and requests in flight.

python -m tests.benchmarks.throughput [ROWS]
"""

import multiprocessing
import os
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import rlmc
from tests.provider import PRICE, Provider


def kinds(P):
    labelled = P.lines().map_llm("What does this ask for? {text}", kind=Literal["person", "place"])
    return labelled.group_by("kind").agg(n="count()")


def serve(latency, pipe, peak):
    active, lock = [0], threading.Lock()

    def wait(call):
        with lock:
            active[0] += 1
            peak.value = max(peak.value, active[0])
        time.sleep(latency)
        with lock:
            active[0] -= 1

    with Provider({"ask for": "person"}, before=wait) as provider:
        pipe.send(provider.url)
        pipe.recv()


@contextmanager
def served(latency=0.0):
    """A model, and the most requests that its server has held at once."""
    context = multiprocessing.get_context("spawn")
    (ours, theirs), peak = context.Pipe(), context.Value("i")
    server = context.Process(target=serve, args=(latency, theirs, peak))
    server.start()
    try:
        yield rlmc.Model("openai/sim", api_base=ours.recv(), price=PRICE), peak
    finally:
        ours.send(None)
        server.join()


def questions(path, count):
    path.write_text("".join(f"Who sat in seat {n} of {path.stem}?\n" for n in range(count)))
    return path


def measure(name, file, count, **options):
    """From the call to the result: reading, planning and the cache are included."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = rlmc.run(kinds, file, budget=rlmc.Budget(usd=100), **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert result.value == [{"kind": "person", "n": count}]
    print(
        f"{name:26} {count / wall:8,.0f} rows a second, {count / cpu:8,.0f} a CPU second, "
        f"{result.usage.calls:,} requests in {wall:.1f} s"
    )


def main(count, folder):
    file, cache = questions(folder / "many.txt", count), folder / "cache"
    with served() as (model, _):
        rlmc.run(kinds, "Who loads the imports?", model=model, cache=False)
        measure("no latency", file, count, model=model, cache=cache)
        measure("warm cache", file, count, model=model, cache=cache)
        few = questions(folder / "few.txt", count // 50)
        measure("no latency, pack=1", few, count // 50, model=model, cache=cache, pack=1)
    with served(latency=2) as (model, peak):
        some = questions(folder / "some.txt", count // 2)
        measure("2 s latency", some, count // 2, model=model, cache=cache, concurrency=256)
        print(f"{peak.value} requests in flight; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 200_000, Path(scratch))
