"""End the sandbox's processes and threads safely, however this process ends."""

import asyncio
import atexit
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Each line lists the workers that are in use. The input ends when the parent does.
_WATCHDOG = """
import os, sys
line = ""
for line in sys.stdin:
    pass
for pid in line.split():
    try:
        os.kill(int(pid), 9)
    except OSError:
        pass
"""
_EXIT_SECONDS = 5


class Watchdog:
    """Kills the watched workers if this process dies. A busy worker would not notice by itself."""

    def __init__(self) -> None:
        self._pids: set[int] = set()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of Ctrl-C
        )

    @contextmanager
    def watching(self, pid: int | None) -> Iterator[None]:
        pids = {pid} if pid else set()
        self._report(self._pids | pids)
        try:
            yield
        finally:
            self._report(self._pids - pids)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _report(self, pids: set[int]) -> None:
        self._pids = pids
        assert self._process.stdin
        with suppress(OSError):  # the sandbox works without its watchdog
            self._process.stdin.write(f"{' '.join(map(str, pids))}\n".encode())


@atexit.register
def _wait_for_native_threads() -> None:
    """Monty's native threads hand over results through `call_soon_threadsafe`, which gives up the
    GIL as it wakes the loop. The script can end before such a thread has the GIL again, and
    Python then aborts with "PyGILState_Release". So wait until no thread is inside that call."""
    call = asyncio.BaseEventLoop.call_soon_threadsafe.__code__
    deadline = time.monotonic() + _EXIT_SECONDS
    while time.monotonic() < deadline and any(
        frame.f_code is call
        for top in sys._current_frames().values()
        for frame, _ in traceback.walk_stack(top)
    ):
        time.sleep(0.001)
