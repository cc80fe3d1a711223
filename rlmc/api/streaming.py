"""Rows as they finish. The run keeps only a little ahead of its reader."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Generator
from typing import Any, Unpack

from rlmc.api.driving import begin
from rlmc.api.job import Job
from rlmc.api.result import Result
from rlmc.api.running import Params, admitted
from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.runtime import loop
from rlmc.runtime.session import Options, Session


def stream(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> Generator[Row, None, None]:
    """Yield the rows in order. Leaving the loop stops the spending.

    After the last row, raises Incomplete if the run was stopped or a row failed.
    """
    tap = _Tap(admitted(program, P, params, Session(**options)))
    try:
        while (rows := loop.start(tap.next()).result()) is not None:
            yield from rows
    finally:
        if not sys.is_finalizing():
            loop.start(tap.close()).result()


async def astream(
    program: Any, P: Any, *, params: Params = None, **options: Unpack[Options]
) -> AsyncGenerator[Row, None]:
    """`stream`, for `async for`."""
    tap = _Tap(await asyncio.to_thread(admitted, program, P, params, Session(**options)))
    try:
        while (rows := await asyncio.wrap_future(loop.start(tap.next()))) is not None:
            for row in rows:
                yield row
    finally:
        await asyncio.wrap_future(loop.start(tap.close()))


class _Tap:
    """Hands over one batch for each call of `next`. Its methods run on the event loop."""

    def __init__(self, job: Job) -> None:
        if list(job.plan.dag.outputs) != [""]:
            raise Refused("Only a program that returns one query can be streamed.")
        job.run.pace_by_reader()
        self._session, self._closed = job.session, False
        self._batches: asyncio.Queue[list[Row] | None] = asyncio.Queue()
        self._wanted = asyncio.Event()
        self._ending = begin(job.session, lambda: self._execute(job))

    async def next(self) -> list[Row] | None:
        self._wanted.set()
        if (rows := await self._batches.get()) is None:
            _ = (await asyncio.wrap_future(self._ending)).value
        return rows

    async def close(self) -> None:
        self._closed = True
        self._session.interrupt()
        self._wanted.set()
        await asyncio.wait([asyncio.wrap_future(self._ending)])

    async def _execute(self, job: Job) -> Result:
        try:
            return await job.execute(self._take)
        finally:
            self._batches.put_nowait(None)

    async def _take(self, _: str, rows: list[Row]) -> None:
        if not self._closed:
            self._wanted.clear()
            self._batches.put_nowait(rows)
            await self._wanted.wait()
