"""Plain operators that stream: reading, the row-at-a-time ones, distinct and limit."""

import asyncio
import contextvars
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

from rlmc.ir import nodes
from rlmc.ir.columns import visible
from rlmc.ir.rows import Kernel, Row
from rlmc.planner.chunking import chunker
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.planner.quoting import keeping_places
from rlmc.runtime.ledger import Stop
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.outcomes import Batch, Stopped, Stream
from rlmc.runtime.run import Run, failure, operate
from rlmc.runtime.streams import batches, flow


@operate.register
async def scan(node: nodes.Scan, run: Run) -> Stream:
    # Off the loop, since a file can be slow. On one thread, since SQLite and parsers expect that.
    thread = ThreadPoolExecutor(1, "rlmc-scan")
    run.closing.callback(thread.shutdown, wait=False)
    pending = batches(_read(node, run))
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    try:
        while True:
            async with run.session.gateway.until_halted():
                batch = await loop.run_in_executor(thread, context.run, lambda: next(pending, None))
            if batch is None:
                return
            yield batch
    except Stop as stop:
        yield [Stopped(stop.reason)]


def _read(node: nodes.Scan, run: Run) -> Iterator[Row]:
    yield from run.plan.catalog.read(node)


@operate.register
async def computed(node: nodes.Computed, run: Run, rows: Stream) -> Stream:
    schema, calls_host = run.schema(node.child), node.is_opaque
    apply = keeping_places(node, schema) if run.plan.catalog.quoted else node.kernel(schema)
    async for batch in rows:
        if calls_host:  # it may block, or start a run of its own
            yield await asyncio.to_thread(_apply, node, apply, batch)
        else:
            yield _apply(node, apply, batch)


@operate.register
async def chunks(node: nodes.Chunks, run: Run, rows: Stream) -> Stream:
    cut = chunker(node, run.plan.catalog)
    async for batch in rows:
        async for chunked in flow(await asyncio.to_thread(_apply, node, cut, batch)):
            yield chunked


def _apply(node: nodes.RowWise, apply: Kernel, batch: Batch) -> Batch:
    result: Batch = []
    for row in batch:
        try:
            result += apply(row) if type(row) is dict else (row,)
        except ROW_ERRORS as error:
            lenient = isinstance(node, nodes.Parse) and node.on_error == "null"
            result.append(failure(row, node.name, error, lenient))
            if lenient:
                result.append(row | dict.fromkeys(node.writes or ()))
    return result


@operate.register
async def distinct(node: nodes.Distinct, run: Run, rows: Stream) -> Stream:
    columns, seen = node.columns or visible(run.schema(node)), run.spool()
    doubt = Doubt.by_columns(run, node.child, columns)
    any_will_do = run.needed[node] <= set(columns)
    async for batch in rows:
        kept: Batch = []
        new: set[str | None] = set()
        for row in batch:
            if type(row) is not dict:
                doubt.add([row])
                kept.append(row)
            elif (key := doubt.key(row)) not in new and not seen.has(key):
                new.add(key)
                if any_will_do or not doubt.rows(key):
                    kept.append(row)
                else:
                    run.note_withheld(node, "the first with their value")
        seen.add(((key,), None) for key in new)
        yield kept


@operate.register
async def limit(node: nodes.Limit, run: Run, rows: Stream) -> Stream:
    demand, doubt = run.demands[node], Doubt(run, node.child)
    above = _above_aggregates(node)
    while demand.found < node.n and (batch := await anext(rows, None)) is not None:
        kept: Batch = []
        for row in takewhile(lambda _: demand.found < node.n, batch):
            if type(row) is not dict:
                # Partial aggregates are known to be over the answered rows, so their top few are.
                doubt.add([row] if above is None or run.origin(row) in above else [])
            else:
                demand.found += 1
                if demand.found + doubt.rows() > node.n:
                    run.note_withheld(node, f"among the first {node.n:,}")
                    continue
            kept.append(row)
        yield kept


def _above_aggregates(node: nodes.Node) -> set[nodes.Node] | None:
    """The steps from aggregates up to this one. None if rows or answers come in another way."""
    above, pending = set[nodes.Node](), [node]
    while pending:
        if (step := pending.pop()) in above or isinstance(step, nodes.Grouping):
            continue
        if not step.children or step.tasks or step.subqueries:
            return None
        above.add(step)
        pending += step.children
    return above


@operate.register
async def union(node: nodes.Union, run: Run, *parts: Stream) -> Stream:
    blank = dict.fromkeys(run.plan.catalog.columns(node))
    for rows in parts:
        async for batch in rows:
            yield [blank | row if type(row) is dict else row for row in batch]
