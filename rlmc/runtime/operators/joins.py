"""join and join_llm. The left side streams past the right."""

import asyncio
from collections.abc import Iterator

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.models.forms.base import Parts
from rlmc.planner.kernels import Encoder, side_encoders
from rlmc.runtime.operators.cascade import cascade
from rlmc.runtime.operators.partners import Partners
from rlmc.runtime.outcomes import Batch, Missing, Outcome, Stopped, Stream
from rlmc.runtime.run import Run, missing, operate
from rlmc.runtime.streams import Reader, flow

PAIRS_AT_ONCE = 200_000
_LEAST_PAIRS = 100
_OVERTIME_PAIRS = 200_000  # for a halted run: its answered rows get through, a huge join does not


@operate.register
async def join(node: nodes.Join, run: Run, left: Stream, right: Stream) -> Stream:
    pairing = Partners(node, run, [lambda _: ""] * 2)
    names = node.origins(*run.plan.catalog.inputs(node))
    overtime = 0

    def renamed(pair: Row) -> Row:
        return {name: pair.get(origin) for name, origin in names.items()}

    def joined(batch: Batch) -> Iterator[Row | Missing]:
        nonlocal overtime
        for row in batch:
            if type(row) is not dict:
                yield row
                continue
            failures: list[Missing] = []
            mine, other = prefixed("left", row), None
            for other, _ in pairing.each(row, failures):
                yield renamed(mine | other)
            yield from failures
            if other is None and not failures and "left" in node.kind.unmatched:
                if pairing.are_known(row):
                    yield renamed(mine)
                else:
                    run.note_withheld(node, "unmatched")
            if run.halted and (overtime := overtime + pairing.widest) > _OVERTIME_PAIRS:
                yield run.halted
                return

    async for batch in pairing.open(left, right):
        async for result in flow(joined(batch)):
            yield result


@operate.register
async def join_llm(node: nodes.JoinLLM, run: Run, left: Stream, right: Stream) -> Stream:
    pairing = Partners(node, run, noting_encoders(node, run))
    pairs = _pairs(node, pairing, pairing.open(left, right))
    async for batch in (
        _cascaded(node, run, pairs) if node.task.cascade else _judged(node, run, pairs, pairing)
    ):
        yield batch


async def _cascaded(node: nodes.JoinLLM, run: Run, pairs: Stream) -> Stream:
    async for entries in cascade(node, run, pairs, _item, PAIRS_AT_ONCE):
        outcomes = (outcome for _, outcome in entries if outcome)
        async for batch in flow(_matches(node, [pair for pair, _ in entries], outcomes)):
            yield batch


def noting_encoders(node: nodes.Matching, run: Run) -> list[Encoder]:
    message = (
        f"Some rows are blank or None in all that {node.task.name} reads. It is not asked about "
        "them, and they match nothing."
    )
    encoders = side_encoders(node.task, *run.plan.catalog.inputs(node))
    return [run.noting_skips(encode, message) for encode in encoders]


def _item(pair: object) -> Parts | None:
    return (pair[0][1], pair[1][1]) if type(pair) is tuple else None


async def _judged(node: nodes.JoinLLM, run: Run, pairs: Stream, pairing: Partners) -> Stream:
    lane, demand = run.lane(node, node.task, node.symmetric), run.demand(node)
    reader, pulled = Reader(pairs), 0
    while not (stopped := lane.stopped or run.halted):
        size = max(PAIRS_AT_ONCE, min(5 * PAIRS_AT_ONCE, lane.form.rows * pairing.widest))
        size = min(size, max(_LEAST_PAIRS, demand.wave(pulled, growth=8))) if demand else size
        if not (window := await reader.take(size)):
            return
        pulled += len(window)
        asked = [(pair[0][1], pair[1][1]) for pair in window if type(pair) is tuple]
        async for batch in flow(_matches(node, window, iter(await lane.ask(asked)))):
            yield batch
    if await reader.take(1):
        yield [stopped]


def _matches(node: nodes.JoinLLM, window: Batch, outcomes: Iterator[Outcome]) -> Iterator[object]:
    stopped = False
    for pair in window:
        if type(pair) is not tuple:
            yield pair
        elif isinstance(outcome := next(outcomes), dict):
            if outcome["match"]:
                yield pair[0][0] | pair[1][0]
        elif not (stopped and isinstance(outcome, Stopped)):
            stopped = stopped or isinstance(outcome, Stopped)
            yield missing(pair[0][0] | pair[1][0], node.task, outcome)


async def _pairs(node: nodes.JoinLLM, pairing: Partners, left: Stream) -> Stream:
    """The pairs to judge, each as a tuple of two sides."""
    async for batch in left:
        texts = [pairing.encoders[0](row) if type(row) is dict else None for row in batch]
        nearest = await asyncio.to_thread(pairing.nearest, texts) if node.candidates else {}
        for row, text in zip(batch, texts, strict=True):
            if type(row) is not dict:
                yield [row]
            elif text:
                failures: list[Missing] = []
                if node.candidates:
                    partners = pairing.candidates(row, text, nearest.get(text, []), failures)
                else:
                    partners = pairing.of(row, failures)
                mine = prefixed("left", row), text
                yield [*failures, *[(mine, other) for other in partners if other[1]]]
