"""Ways to read a stream: in waves, to its end, or by several readers."""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rlmc.runtime.outcomes import Batch, Stream
from rlmc.runtime.spool import Spool

BATCH_ROWS = 500
_BATCH_CHARACTERS = 1_000_000
_LEAST_WAVE = 8


@dataclass
class Demand:
    """How many rows a limit wants, and how many it has. Operators below it size waves by this."""

    wanted: int
    found: int = 0

    def wave(self, pulled: int, growth: int = 3) -> int:
        """How many more rows to ask about, given how many it took to get this far."""
        if not pulled:
            return max(_LEAST_WAVE, min(2 * self.wanted, self.wanted + 16))
        if self.found >= self.wanted:  # another reader wants more
            return pulled
        likely = 1.2 * (self.wanted - self.found) * (pulled + 1) / (self.found + 1)
        return max(_LEAST_WAVE, min(math.ceil(likely), growth * pulled))


class Reader:
    """Takes a stream's rows in any numbers."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._spare: Batch = []

    async def take(self, count: int) -> Batch:
        """Fewer only at the end."""
        while len(self._spare) < count and (batch := await anext(self._stream, None)) is not None:
            self._spare += batch
        taken, self._spare = self._spare[:count], self._spare[count:]
        return taken

    async def rest(self) -> Stream:
        if self._spare:
            yield self._spare
        async for batch in self._stream:
            yield batch


def batches(rows: Iterable[Any]) -> Iterator[Batch]:
    """Long rows come in short batches, judged by the batch before."""
    rows, count = iter(rows), 4
    while batch := list(islice(rows, count)):
        yield batch
        size = weight(batch[0]) + weight(batch[-1])
        count = max(1, min(BATCH_ROWS, 8 * count, 2 * _BATCH_CHARACTERS // size))


def weight(row: Any) -> int:
    """Roughly the characters in a row, or in what holds one, as a failure does."""
    row = row if type(row) is dict else getattr(row, "row", None)
    values = row.values() if type(row) is dict else ()
    return 1 + sum([len(value) for value in values if isinstance(value, str)])


async def flow(rows: Iterable[Any]) -> Stream:
    for batch in batches(rows):
        yield batch
        await asyncio.sleep(0)


class Tee:
    """Runs a shared subplan once. Its batches wait on disk for the slower readers."""

    def __init__(self, stream: Stream, spool: Spool, start: Callable[..., Any]) -> None:
        self._stream, self._spool, self._start = stream, spool, start
        self._count, self._ended = 0, False
        self._pulling: asyncio.Task[None] | None = None

    async def read(self) -> Stream:
        position = 0
        while position < self._count or not self._ended:
            if position < self._count:
                [batch] = self._spool.get(position)
                position += 1
                yield batch
            else:
                self._pulling = self._pulling or self._start(self._pull())
                await asyncio.shield(self._pulling)

    async def _pull(self) -> None:
        if (batch := await anext(self._stream, None)) is None:
            self._ended = True
        else:
            self._spool.add([((self._count,), batch)])
            self._count += 1
        self._pulling = None
