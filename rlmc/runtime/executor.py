"""Wire a plan's operators together and pull its results."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from rlmc.errors import Error
from rlmc.ir.nodes import Node, RowWise
from rlmc.ir.rows import Row, Schema
from rlmc.ir.types import SHORT_KINDS, kind_of
from rlmc.planner import text_order
from rlmc.planner.dag import Dag
from rlmc.runtime import operators  # noqa: F401 (it fills the registry)
from rlmc.runtime.lanes.voting import disagreements
from rlmc.runtime.outcomes import Failure, Stopped, Stream
from rlmc.runtime.run import Run
from rlmc.runtime.streams import Tee
from rlmc.runtime.subqueries import Subqueries
from rlmc.sources.placed import without_places

_MOST_KEPT = 200  # characters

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
        inputs = [
            _checking_order(run, node, at, stream(feed)) for at, feed in enumerate(node.feeds)
        ]
        rows = run.stream(node, *inputs)
        if _is_spilled_or_copied(run.plan.dag, node):
            rows = _slimmed(rows, run.schema(node), run.needed[node])
        if not run.plan.dag.is_shared(node):
            return rows
        tees[node] = Tee(rows, run.spool(), run.start)
        return tees[node].read()

    run.subqueries = Subqueries(stream, run.start, run.session.form)

    async def pull(name: str, rows: Stream) -> None:
        async with aclosing(rows):
            async for batch in rows:
                for item in batch:
                    if type(item) is Stopped:
                        gaps.stopped = gaps.stopped or item.reason
                    elif type(item) is Failure and id(item) not in seen:  # once, if it is shared
                        seen.add(id(item))
                        gaps.stopped = gaps.stopped or _cap_behind(item, run)
                        gaps.failures.append(replace(item, row=without_places(item.row)))
                found = [row for row in batch if type(row) is dict]
                await sink(name, without_places(found) if run.plan.catalog.quoted else found)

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
    for sentence in disagreements(lane for lanes in run.lanes.values() for lane in lanes):
        run.note(sentence)
    if gaps.stopped:
        gaps.stopped = run.session.gateway.halted or gaps.stopped
    return gaps


def _cap_behind(failure: Failure, run: Run) -> str | None:
    """The run's cap, if the user's function failed after that refused its own run or call."""
    node = run.origin(failure)
    is_the_users = node is not None and node.is_opaque and not failure.tolerated
    return run.session.nested._account.outer_cap if is_the_users else None


def _is_spilled_or_copied(dag: Dag, node: Node) -> bool:
    readers = dag.graph.out_edges(node, keys=True)
    is_spilled = dag.is_shared(node) or not all(reader.streams(at) for _, reader, at in readers)
    return is_spilled or (isinstance(node, RowWise) and node.adds_rows)


async def _slimmed(rows: Stream, schema: Schema, needed: set[str]) -> Stream:
    """Drop long values that nothing reads. Short ones stay, to tell whose a later failure is."""
    unread = [name for name in schema.keys() - needed if kind_of(schema[name]) not in SHORT_KINDS]

    def slim(row: Row) -> Row:
        bulky = [name for name in unread if _is_bulky(row.get(name))]
        return {name: value for name, value in row.items() if name not in bulky} if bulky else row

    async for batch in rows:
        values = (row.get(name) for name in unread for row in batch if type(row) is dict)
        has_bulk = any(map(_is_bulky, values))
        yield [slim(row) if type(row) is dict else row for row in batch] if has_bulk else batch


def _is_bulky(value: object) -> bool:
    return len(value) > _MOST_KEPT if isinstance(value, str) else type(value) in (list, dict, bytes)


def _checking_order(run: Run, node: Node, position: int, rows: Stream) -> Stream:
    schema, first = run.schema(node.feeds[position]), list[Row]()

    async def checking() -> Stream:
        try:
            async for batch in rows:
                if len(first) < text_order.ROWS_SEEN:
                    first.extend(row for row in batch if type(row) is dict)
                yield batch
        finally:
            for warning in text_order.warnings(node, position, schema, first):
                run.note(warning)

    if not text_order.ordered_texts(node, position, schema):
        return rows
    run.closing.push_async_callback((checked := checking()).aclose)
    return checked


async def _cancel(run: Run) -> None:
    tasks = list(run.tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
