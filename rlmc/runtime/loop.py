"""The one event loop on which every run happens.

Connections belong to a loop, and so does waiting for a shared budget. With a thread of its own,
the loop is the same for scripts, notebooks, servers and an optimizer's threads.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_THREADS = 4096  # each starts only when the others are busy
_starting = threading.Lock()


def start(work: Coroutine[Any, Any, T]) -> Future[T]:
    """The caller's context variables, DSPy's settings among them, go with the work."""
    return asyncio.run_coroutine_threadsafe(work, event_loop())


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """For a plain function that is called on the loop, and so cannot wait for it.

    A second loop does the work while the first stands still, so only one of them runs at a time.
    """
    return asyncio.run_coroutine_threadsafe(work, event_loop("rlmc-blocking")).result()


def event_loop(name: str = "rlmc") -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid(), name)


def is_here() -> bool:
    """Whether the caller is on the loop, where waiting for the loop would never end."""
    try:
        return asyncio.get_running_loop() is event_loop()
    except RuntimeError:
        return False


@functools.cache
def _loop_of(process: int, name: str) -> asyncio.AbstractEventLoop:
    """A forked process inherits no threads, so it needs a loop of its own."""
    loop = asyncio.new_event_loop()
    # Users' functions and engines block in this pool. Were it full, no run could start or end.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS, "rlmc-work"))
    threading.Thread(target=loop.run_forever, name=name, daemon=True).start()
    return loop
