"""Wire a plan's operators together and pull its results."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from rlmc.errors import Error
from rlmc.ir.nodes import Node
from rlmc.ir.rows import Row
from rlmc.runtime import operators  # noqa: F401 (it fills the registry)
from rlmc.runtime.outcomes import Failure, Stopped, Stream
from rlmc.runtime.run import Run
from rlmc.runtime.streams import Tee

Sink = Callable[[str, list[Row]], Awaitable[None]]
"""Takes an output's name and its next rows. While it waits, so does that output."""


@dataclass
class Gaps:
    """What the results lack."""

    failures: list[Failure] = field(default_factory=list)
    stopped: str | None = None


async def execute(run: Run, sink: Sink) -> Gaps:
    gaps, tees, seen = Gaps(), dict[Node, Tee](), set[int]()

    def stream(node: Node) -> Stream:
        if node in tees:
            return tees[node].read()
        rows = run.stream(node, *map(stream, node.feeds))
        if not run.plan.dag.is_shared(node):
            return rows
        tees[node] = Tee(rows, run.spool(), run.start)
        return tees[node].read()

    async def pull(name: str, rows: Stream) -> None:
        async with aclosing(rows):
            async for batch in rows:
                for item in batch:
                    if type(item) is Stopped:
                        gaps.stopped = gaps.stopped or item.reason
                    elif type(item) is Failure and id(item) not in seen:  # once, if it is shared
                        seen.add(id(item))
                        gaps.failures.append(item)
                await sink(name, [row for row in batch if type(row) is dict])

    try:
        async with run.closing:
            outputs = run.plan.dag.outputs.items()
            try:
                await asyncio.gather(*[run.start(pull(n, stream(root))) for n, root in outputs])
            finally:
                await _cancel(run)
    except sqlite3.OperationalError as error:
        raise Error(f"Rows could not be set aside on disk: {error}. Set TMPDIR.") from None
    await run.session.gateway.drain()
    if gaps.stopped:
        gaps.stopped = run.session.gateway.halted or gaps.stopped
    return gaps


async def _cancel(run: Run) -> None:
    tasks = list(run.tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
