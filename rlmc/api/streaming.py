"""Rows as they finish. The run keeps only a little ahead of its reader."""

import asyncio
import atexit
import sys
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import wait
from typing import Any, Unpack

from rlmc.api.job import Job
from rlmc.api.result import Result, incomplete
from rlmc.api.running import Params, admitted
from rlmc.api.waiting import begin
from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.phrases import clipped, counted
from rlmc.runtime import loop
from rlmc.runtime.gateway import GRACE_SECONDS
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session

_FAILURES_NAMED = 5


@lists_options("run")
def stream(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Generator[Row, None, None]:
    """Yield the rows in order. Leaving the loop stops the spending.

    After the last row, raises Incomplete if the run was stopped or a row failed.
    """
    # Not in the generator, which may first run outside the caller's `with budget:` block.
    job = _streamable(admitted(program, P, params, Session(**options)))

    def rows() -> Generator[Row, None, None]:
        if loop.is_here():
            raise Refused("A run cannot start from a validator, a sort key or a join's function.")
        tap = _Tap(job)
        try:
            while (batch := loop.start(tap.next()).result()) is not None:
                yield from batch
        finally:
            if not sys.is_finalizing():
                closing = loop.start(tap.close())
                if not loop.is_here():  # the garbage collector closes generators on any thread
                    closing.result()

    return rows()


def astream(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> AsyncGenerator[Row, None]:
    """`stream`, for `async for`."""
    session = Session(**options)

    async def rows() -> AsyncGenerator[Row, None]:
        tap = _Tap(_streamable(await asyncio.to_thread(admitted, program, P, params, session)))
        try:
            while (batch := await asyncio.wrap_future(loop.start(tap.next()))) is not None:
                for row in batch:
                    yield row
        finally:
            await asyncio.shield(asyncio.wrap_future(loop.start(tap.close())))

    return rows()


def _streamable(job: Job) -> Job:
    if list(job.plan.dag.outputs) != [""]:
        raise Refused("Only a program that returns one query can be streamed.")
    job.run.pace_by_reader()
    return job


def _left_out(result: Result) -> str:
    rows = [failure.row for failure in result.failures if not failure.tolerated]
    if not rows:
        return "The stream gave the rows that were answered."
    named = ", ".join(clipped(encode(row), 160) for row in rows[:_FAILURES_NAMED])
    more = " rlmc.run lists them all." if len(rows) > _FAILURES_NAMED else ""
    return f"The stream left out {named}.{more}"


class _Tap:
    """Hands over one batch for each call of `next`. Its methods run on the event loop."""

    def __init__(self, job: Job) -> None:
        self._session, self._closed, self._exhausted = job.session, False, False
        self._batches: asyncio.Queue[list[Row] | None] = asyncio.Queue()
        self._wanted = asyncio.Event()
        self._ending = begin(job.session, lambda: job.execute(self._take))
        atexit.register(self._abandon)
        self._ending.add_done_callback(lambda _: atexit.unregister(self._abandon))
        self._ending.add_done_callback(lambda _: loop.start(self._batches.put(None)))

    async def next(self) -> list[Row] | None:
        self._wanted.set()
        if (rows := await self._batches.get()) is None:
            self._exhausted = True
            self._mention(result := self._ending.result())
            if not result.complete:
                raise incomplete(result, _left_out(result))
        return rows

    async def close(self) -> None:
        if self._exhausted:
            return
        self._closed = True
        self._session.interrupt()
        self._wanted.set()
        self._mention(await asyncio.wrap_future(self._ending))

    def _abandon(self) -> None:
        """For the main thread, when a script ends with its stream still open."""
        wait([loop.start(self.close())], 2 * GRACE_SECONDS)

    def _mention(self, result: Result) -> None:
        """A reader gets no result, and one who leaves early gets no Incomplete either."""
        note = self._session.gateway.note
        for approximation in result.approximations:
            note(f"Approximate: {approximation['message']}")
        lost = [failure for failure in result.failures if not failure.tolerated and self._closed]
        nulled = [failure for failure in result.failures if failure.tolerated]
        for done, failures in ("left out", lost), ("gave None for", nulled):
            if failures:
                note(
                    f"The stream {done} {counted(len(failures), 'row')} that failed. "
                    f"The first: {failures[0].error}"
                )

    async def _take(self, _: str, rows: list[Row]) -> None:
        if not self._closed:
            self._wanted.clear()
            self._batches.put_nowait(rows)
            await self._wanted.wait()
