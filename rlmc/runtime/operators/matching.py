"""join_llm, of every kind. The left side streams past the right."""

import asyncio
from collections.abc import Iterator
from operator import itemgetter

from rlmc.ir import nodes
from rlmc.ir.columns import prefixed
from rlmc.ir.rows import Row
from rlmc.models.forms.base import Parts
from rlmc.planner.encoders import Encoder, side_encoders
from rlmc.runtime.correcting import corrected_pairs
from rlmc.runtime.embeddings import embedding
from rlmc.runtime.ledger import Stop
from rlmc.runtime.operators.cascade import cascade
from rlmc.runtime.operators.joins import column_origins
from rlmc.runtime.operators.judges import LeftRow, judge_for
from rlmc.runtime.operators.partners import Partners
from rlmc.runtime.outcomes import Batch, Missing, Outcome, Stopped, Stream
from rlmc.runtime.run import Run, missing, operate
from rlmc.runtime.streams import Reader, flow

PAIRS_AT_ONCE = 200_000
_MOST_PAIRS = 5 * PAIRS_AT_ONCE
_LEAST_PAIRS = 100
_ROWS_AT_ONCE = 5000


@operate.register
async def join_llm(node: nodes.JoinLLM, run: Run, left: Stream, right: Stream) -> Stream:
    partners = Partners(node, run, noting_encoders(node, run), await embedding(node, run.session))
    rows = _left_rows(node, run, partners, partners.open(left, right))
    if not node.kind.is_pairwise:
        results = _by_row(node, run, rows, partners)
    elif node.task.cascade:
        results = _cascaded(node, run, _pairs(rows))
    else:
        results = _by_pair(node, run, _pairs(rows), partners)
    async for batch in results:
        yield batch


def noting_encoders(node: nodes.Matching, run: Run) -> list[Encoder]:
    message = (
        f"Some rows are blank or None in all that {node.task.name} reads. It is not asked about "
        "them, and they match nothing."
    )
    encoders = side_encoders(node.task, *run.plan.catalog.inputs(node))
    return [run.noting_skips(encode, message) for encode in encoders]


async def _left_rows(node: nodes.JoinLLM, run: Run, partners: Partners, left: Stream) -> Stream:
    """Each as a LeftRow, with the right rows that it could be paired with."""
    async for batch in left:
        texts = [partners.encoders[0](row) if type(row) is dict else None for row in batch]
        try:
            searches = await asyncio.to_thread(partners.search, texts) if node.candidates else {}
        except Stop as stop:
            yield [*(row for row in batch if type(row) is not dict), Stopped(stop.reason)]
            return
        for row, text in zip(batch, texts, strict=True):
            if type(row) is not dict:
                yield [row]
                continue
            mine = LeftRow(row, text or "")
            if text and node.candidates:
                mine.others = partners.candidates(row, text, searches[text], mine.gaps)
            elif text:
                mine.others = [other for other in partners.each(row, mine.gaps) if other[1]]
            if verdicts := text and corrected_pairs(node, run, text, (o[1] for o in mine.others)):
                mine.correct(verdicts)
            yield [mine]


async def _by_row(node: nodes.JoinLLM, run: Run, rows: Stream, partners: Partners) -> Stream:
    """For the kinds whose result for a left row rests on all of its pairs."""
    judge, demand = judge_for(node, run, partners), run.demand(node)
    blank = dict.fromkeys(column_origins(node, run))
    reader, pulled = Reader(rows), 0

    def results(window: Batch) -> Iterator[Row | Missing]:
        for mine in window:
            if type(mine) is not LeftRow:
                yield mine
                continue
            yield from mine.gaps
            if mine.matches and node.kind.pairs:
                yield from (prefixed("left", mine.row) | other for other, _, _ in mine.matches)
            elif mine.matches:
                yield from [mine.row] if node.kind.matched else []
            elif not mine.is_certain and (node.best or node.kind.unmatched):
                run.note_withheld(node, "the best" if node.best else "unmatched")
            elif node.kind.unmatched:
                yield blank | prefixed("left", mine.row) if node.kind.pairs else mine.row

    while not (stopped := judge.lane.stopped or run.halted):
        most = min(_ROWS_AT_ONCE, demand.wave(pulled, growth=8)) if demand else _ROWS_AT_ONCE
        if not (window := await _window(reader, most)):
            return
        pulled += len(window)
        await judge.decide([mine for mine in window if type(mine) is LeftRow and mine.text])
        async for batch in flow(results(window)):
            yield batch
    if await reader.take(1):
        yield [stopped]


async def _window(reader: Reader, most: int) -> Batch:
    window: Batch = []
    pairs = 0
    while len(window) < most and pairs < _MOST_PAIRS and (taken := await reader.take(1)):
        window += taken
        pairs += len(taken[0].others) if type(taken[0]) is LeftRow else 0
    return window


async def _pairs(rows: Stream) -> Stream:
    """The pairs to judge, each as a tuple of two sides. One that is corrected is a row already."""
    async for batch in rows:
        for mine in batch:
            if type(mine) is LeftRow:
                side = prefixed("left", mine.row), mine.text
                pairs: Batch = [(side, other) for other in mine.in_order()]
                for other in sorted(mine.confirmed, key=itemgetter(2), reverse=True):
                    before = sum(each[2] < other[2] for each in mine.others)
                    pairs.insert(before, side[0] | other[0])
                yield [*mine.gaps, *pairs]
            else:
                yield [mine]


async def _cascaded(node: nodes.JoinLLM, run: Run, pairs: Stream) -> Stream:
    async for entries in cascade(node, run, pairs, _item, PAIRS_AT_ONCE):
        outcomes = (outcome for _, outcome in entries if outcome)
        async for batch in flow(_matches(node, [pair for pair, _ in entries], outcomes)):
            yield batch


def _item(pair: object) -> Parts | None:
    return (pair[0][1], pair[1][1]) if type(pair) is tuple else None


async def _by_pair(node: nodes.JoinLLM, run: Run, pairs: Stream, partners: Partners) -> Stream:
    lane, demand = run.lane(node, node.task, node.symmetric), run.demand(node)
    reader, pulled = Reader(pairs), 0
    while not (stopped := lane.stopped or run.halted):
        size = max(PAIRS_AT_ONCE, min(_MOST_PAIRS, lane.form.rows * partners.widest))
        size = min(size, max(_LEAST_PAIRS, demand.wave(pulled, growth=8))) if demand else size
        if not (window := await reader.take(size)):
            return
        pulled += len(window)
        asked = list(filter(None, map(_item, window)))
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
