"""Peak memory and CPU time of a map over many small pictures, against the simulated provider.

python -m tests.benchmarks.pictures [PICTURES]
"""

import os
import subprocess
import sys
import tempfile

from tests.pictures import COLOURS, Seeing, picture

PROGRAM = f'P.images().map_llm("Which colour? {{image}}", colour=rlmc.Labels({COLOURS}))'


def main(count):
    with tempfile.TemporaryDirectory() as folder, Seeing() as provider:
        for n in range(count):
            picture(f"{folder}/album/{n:05}.png", COLOURS[n % 3], (64 + n % 100, 64 + n // 100))
        words = ["rlmc", "run", "-e", PROGRAM, "album", "--out", "colours.csv", "--cache", "cache"]
        run = subprocess.Popen([*words, *provider.flags("gpt-4o"), "--max-usd", "5"], cwd=folder)
        _, status, used = os.wait4(run.pid, 0)
        assert status == 0 and len(provider.seen) == count
    seconds = used.ru_utime + used.ru_stime
    print(f"{count:,} pictures, {len(provider.calls):,} requests")
    print(f"{used.ru_maxrss / 1024:.0f} MB, {seconds:.1f} s of CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
