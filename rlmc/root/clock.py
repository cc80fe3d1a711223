"""Count the time that a turn's queries take on the host, which the sandbox's own clock omits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlmc.root.sandbox import AbortCode

QUERY_ALLOWANCE = 30
"""A large input takes long to read, so new queries may take this many times `turn_seconds`."""


class QueryClock:
    """Serves one turn. A query that the turn has already made counts in full, as computing does."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._seen: set[int] = set()

    @contextmanager
    def timing(self, key: str, asks_a_model: bool) -> Iterator[None]:
        if self._left <= 0:
            raise AbortCode("TimeoutError: this turn's queries took too long")
        weight = 1 if hash(key) in self._seen else 0 if asks_a_model else 1 / QUERY_ALLOWANCE
        self._seen.add(hash(key))
        start = time.monotonic()
        try:
            yield
        finally:
            self._left -= weight * (time.monotonic() - start)
