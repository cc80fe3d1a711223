"""map_llm and filter_llm: ask about rows ahead of time, and pass them on in order."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.tasks import Task, as_asked, verdicts_of
from rlmc.models.forms import Item
from rlmc.planner.encoders import Encoder, encoder
from rlmc.planner.quoting import texts_of
from rlmc.runtime.correcting import corrected_rows
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.operators.cascade import cascade
from rlmc.runtime.operators.conditional import only_when
from rlmc.runtime.outcomes import Batch, Entries, Question, Stream
from rlmc.runtime.quoting import placed_in
from rlmc.runtime.run import Run, missing, operate
from rlmc.runtime.streams import Demand, Reader, flow, weight

_TRIAL_ROWS = 100  # from which filters' selectivities are judged
_LEAST_WINDOW = 4096
_ROW_CHARACTERS = 500  # a longer row takes up more of the window


@operate.register
def map_llm(node: nodes.Map, run: Run, rows: Stream) -> Stream:
    answered = partial(_answered, node, node.tasks, run)
    return only_when(node, run, rows, answered) if node.task.when else answered(rows)


@operate.register
async def filter_llm(node: nodes.Filter, run: Run, rows: Stream) -> Stream:
    tasks = list(node.tasks)
    if len(tasks) > 1:
        reader, demand = Reader(rows), run.demand(node)
        trial = await reader.take(min(_TRIAL_ROWS, demand.wave(0)) if demand else _TRIAL_ROWS)
        costs = {task.name: _cost(task, node, run, trial) for task in tasks}
        worth = {}
        for task in sorted(tasks, key=lambda task: costs[task.name]):
            before = _count(trial)
            trial = [row async for b in _answered(node, [task], run, flow(trial)) for row in b]
            worth[task.name] = (before - _count(trial) + 1) / (before + 2) / costs[task.name]
        yield trial
        tasks.sort(key=lambda task: -worth[task.name])
        rows = reader.rest()
    for task in tasks:
        rows = _answered(node, [task], run, rows)
    async for batch in rows:
        yield batch


def _count(batch: Batch) -> int:
    return sum(type(row) is dict for row in batch)


def _cost(task: Task, node: nodes.Filter, run: Run, batch: Batch) -> float:
    form, encode = run.session.form(task), encoder(task.inputs, run.schema(node.child))
    items = [Item((text,)) for row in batch if type(row) is dict and (text := encode(row))]
    usage = form.endpoint.usage(form.request(items).tokens, len(items) * 3)
    return usage.usd or 1e-9 * (1 + usage.tokens)


async def _answered(node: nodes.PerRow, tasks: Sequence[Task], run: Run, rows: Stream) -> Stream:
    task, verdicts = as_asked(tasks), verdicts_of(tasks)
    blank = dict.fromkeys(task.columns)
    texts = texts_of(task, run.schema(node.child))
    submit = partial(_submitted, node, task, run)
    async with aclosing(corrected_rows(node, task, run, rows, submit)) as submitted:
        async for entries in submitted:
            done: Batch = []
            for row, entry in entries:
                if type(row) is not dict:
                    done.append(row)
                    continue
                if type(entry) is Question:
                    if entry.outcome is None and done:
                        yield done
                        done = []
                    entry = entry.outcome or await entry.wait()
                if task.has_quotes and type(entry) is dict:
                    entry = placed_in(entry, [row], texts)
                if entry is None:
                    entry = blank
                elif type(entry) is not dict:
                    done.append(gap := missing(row, task, entry))
                    if not gap.tolerated:
                        continue
                    entry = blank
                if not verdicts:
                    done.append(row | entry)
                elif all(entry[name] for name in verdicts):
                    done.append(row | {k: v for k, v in entry.items() if k not in verdicts})
            yield done


def _submitted(
    node: nodes.PerRow, task: Task, run: Run, rows: Stream
) -> AsyncGenerator[Entries, None]:
    encode = run.noting_skips(
        encoder(task.inputs, run.schema(node.child)),
        f"Some rows have None for {' and '.join(task.inputs)}. {task.name} is not asked about "
        "them, and its answer for them is None.",
    )

    def text_of(row: Any) -> str | None:
        return encode(row) if type(row) is dict else None

    if task.cascade:
        return cascade(node, run, rows, lambda row: (text,) if (text := text_of(row)) else None)
    submitter, demand = Submitter(run, run.lane(node, task), text_of), run.demand(node)
    return submitter.in_waves(rows, demand) if demand else submitter.ahead(rows)


class Submitter:
    """Submits a stream's rows to a lane. Packs depend on the rows' order, never on timing."""

    def __init__(self, run: Run, lane: Lane, encode: Encoder) -> None:
        self._run, self._lane, self._encode = run, lane, encode
        self._window = max(_LEAST_WINDOW, 3 * run.session.gateway.concurrency * lane.form.rows)
        self._unread, self._was_read = 0, asyncio.Event()

    async def in_waves(self, rows: Stream, demand: Demand) -> AsyncGenerator[Entries, None]:
        """Only as many at a time as the limit above is likely to need."""
        reader, pulled = Reader(rows), 0
        while not self._lane.stopped:
            if not (wave := await reader.take(min(demand.wave(pulled), self._window))):
                return
            pulled += len(wave)
            entries = self._submit(wave)
            self._lane.flush()
            yield entries
        yield [(self._lane.stopped, None)]

    async def ahead(self, rows: Stream) -> AsyncGenerator[Entries, None]:
        """As many as the window holds, while the reader works through the earlier ones."""
        queue: asyncio.Queue[tuple[Entries, int] | None] = asyncio.Queue()
        feeding = self._run.start(self._fill(rows, queue.put_nowait))
        feeding.add_done_callback(lambda _: queue.put_nowait(None))
        while submitted := await queue.get():
            yield submitted[0]
            self._unread -= submitted[1]
            self._was_read.set()
        await feeding

    async def _fill(self, rows: Stream, put: Callable[[tuple[Entries, int]], None]) -> None:
        lane, oldest, age = self._lane, None, 0
        try:
            async for batch in rows:
                if lane.stopped:
                    put(([(lane.stopped, None)], 0))
                    break
                size = len(batch) * (1 + weight(batch[-1]) // _ROW_CHARACTERS) if batch else 0
                put((self._submit(batch), size))
                self._unread += size
                # An unfilled pack must leave before the window fills with rows that wait on it.
                first = lane.waiting[0] if lane.waiting else None
                oldest, age = first, size + (age if first is oldest else 0)
                if age >= self._window:
                    lane.flush()
                while self._unread >= self._window:
                    self._was_read.clear()
                    await self._was_read.wait()
        finally:
            lane.flush()

    def _submit(self, batch: Batch) -> Entries:
        texts = list(map(self._encode, batch))
        entries = iter(self._lane.submit([(text,) for text in texts if text]))
        return [(row, text and next(entries)) for row, text in zip(batch, texts, strict=True)]
