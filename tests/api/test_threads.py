"""Programs are built and run from many threads at once."""

import gc
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import rlmc


def test_many_functions_can_start_runs_of_their_own_at_once():
    runs = 40  # more than asyncio's own pool has threads
    together = threading.Barrier(runs, timeout=20)

    def words(row):
        together.wait()
        return rlmc.run(lambda P: P.lines().count(), row["text"].split()).value

    def outer(text):
        return rlmc.run(lambda P: P.lines().select(n=words), text).value

    with ThreadPoolExecutor(runs) as pool:
        assert list(pool.map(outer, ["a b"] * runs)) == [[{"n": 2}]] * runs


def test_threads_can_read_expressions_at_once():
    wanted = f"text in {[str(n) for n in range(1000)]}"  # long, so garbage is collected meanwhile

    def count(text):
        return rlmc.run(lambda P: P.lines().where(wanted).count(), text).value

    def count_from_deeper(depth):
        return count_from_deeper(depth - 1) if depth else count("7\nx")

    def switch_threads(phase, info):
        time.sleep(0.001)

    assert count("7\nx") == 1
    filters = list(warnings.filters)
    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(count_from_deeper, range(16))) == [1] * 16
    finally:
        gc.callbacks.remove(switch_threads)
    assert warnings.filters == filters
