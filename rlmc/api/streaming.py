"""Rows as they finish. The run keeps only a little ahead of its reader."""

import asyncio
import atexit
import sys
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import wait
from dataclasses import replace
from typing import Any, Unpack

from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result, caveats, incomplete
from rlmc.api.running import Params, ProgramLike, prepare
from rlmc.api.waiting import begin, refuse_on_loop
from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.phrases import clipped
from rlmc.runtime import loop
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session
from rlmc.runtime.supervisor import GRACE_SECONDS

_FAILURES_NAMED = 5


@lists_options("run")
def stream(
    program: ProgramLike, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Generator[Row, None, None]:
    """Yield the rows in order, as they finish. It takes the arguments of `run`.

    Leaving the loop stops the spending. After the last row, it raises Incomplete if the run was
    stopped or a row failed.

    >>> [row["text"] for row in rlmc.stream(lambda P: P.lines(), ["a", "b"])]
    ['a', 'b']
    """
    # Not in the generator, which may first run outside the caller's `with budget:` block.
    prepared = _streamable(prepare(program, P, params, options))

    def rows() -> Generator[Row, None, None]:
        refuse_on_loop()
        reader = _BatchReader(prepared)
        try:
            while (batch := loop.start(reader.next()).result()) is not None:
                yield from batch
        finally:
            if not sys.is_finalizing():
                closing = loop.start(reader.close())
                if not loop.is_here():  # the garbage collector closes generators on any thread
                    closing.result()

    return rows()


def astream(
    program: ProgramLike, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> AsyncGenerator[Row, None]:
    """`stream`, with the same arguments, for `async for`.

    >>> import asyncio
    >>> async def texts():
    ...     return [row["text"] async for row in rlmc.astream(lambda P: P.lines(), ["a", "b"])]
    >>> asyncio.run(texts())
    ['a', 'b']
    """
    session = Session(**options)

    async def rows() -> AsyncGenerator[Row, None]:
        prepared = await asyncio.to_thread(prepare, program, P, params, session)
        reader = _BatchReader(_streamable(prepared))
        try:
            while (batch := await asyncio.wrap_future(loop.start(reader.next()))) is not None:
                for row in batch:
                    yield row
        finally:
            await asyncio.shield(asyncio.wrap_future(loop.start(reader.close())))

    return rows()


def _streamable(prepared: PreparedQuery) -> PreparedQuery:
    if not prepared.is_single:
        raise Refused("Only a program that returns one query can be streamed.")
    prepared.pace_by_reader()
    return prepared


def _left_out(result: Result) -> str:
    rows = [failure.row for failure in result.failures if not failure.tolerated]
    if not rows:
        return "The stream gave the rows that were answered."
    named = ", ".join(clipped(encode(row), 160) for row in rows[:_FAILURES_NAMED])
    more = " rlmc.run lists them all." if len(rows) > _FAILURES_NAMED else ""
    return f"The stream left out {named}.{more}"


class _BatchReader:
    """Hands over one batch for each call of `next`. Its methods run on the event loop."""

    def __init__(self, prepared: PreparedQuery) -> None:
        self._session, self._closed, self._exhausted = prepared.session, False, False
        self._batches: asyncio.Queue[list[Row] | None] = asyncio.Queue()
        self._wanted = asyncio.Event()
        self._ending = begin(prepared.session, lambda: prepared.execute(self._take))
        atexit.register(self._abandon)
        self._ending.add_done_callback(lambda _: atexit.unregister(self._abandon))
        self._ending.add_done_callback(lambda _: loop.start(self._batches.put(None)))

    async def next(self) -> list[Row] | None:
        self._wanted.set()
        if (rows := await self._batches.get()) is None:
            self._exhausted = True
            self._note_outcome(result := self._ending.result())
            if not result.complete:
                raise incomplete(result, _left_out(result))
        return rows

    async def close(self) -> None:
        if self._exhausted:
            return
        self._closed = True
        self._session.interrupt()
        self._wanted.set()
        self._note_outcome(await asyncio.wrap_future(self._ending))

    def _abandon(self) -> None:
        """For the main thread, when a script ends with its stream still open."""
        wait([loop.start(self.close())], 2 * GRACE_SECONDS)

    def _note_outcome(self, result: Result) -> None:
        """Log what a Result would have said, since a stream returns none."""
        if not self._closed:  # Incomplete names the rows that were left out
            result = replace(result, failures=[f for f in result.failures if f.tolerated])
        for caveat in caveats(result, "The stream"):
            self._session.gateway.note(caveat)

    async def _take(self, _: str, rows: list[Row]) -> None:
        if not self._closed:
            self._wanted.clear()
            self._batches.put_nowait(rows)
            await self._wanted.wait()
