"""join and join_llm. The left side streams past the right."""

import asyncio
from collections.abc import Iterator

from rlmc.ir import nodes
from rlmc.ir.columns import ANY_COLUMN, prefixed, unprefixed
from rlmc.ir.rows import Row
from rlmc.models.forms.base import Parts
from rlmc.planner.kernels import Encoder, side_encoders
from rlmc.runtime.doubt import Doubt
from rlmc.runtime.operators.cascade import cascade
from rlmc.runtime.operators.partners import Partners
from rlmc.runtime.outcomes import Batch, Missing, Outcome, Stopped, Stream
from rlmc.runtime.run import Run, guarded, missing, operate
from rlmc.runtime.streams import Reader, flow

PAIRS_AT_ONCE = 200_000
_LEAST_PAIRS = 100
_OVERTIME_PAIRS = 200_000  # for a halted run: its answered rows get through, a huge join does not


@operate.register
async def join(node: nodes.Join, run: Run, left: Stream, right: Stream) -> Stream:
    work, overtime = _Join(node, run), 0

    def joined(batch: Batch) -> Iterator[Row | Missing]:
        nonlocal overtime
        for row in batch:
            yield from work.rows_for(row) if type(row) is dict else [row]
            if run.halted and (overtime := overtime + work.partners.widest) > _OVERTIME_PAIRS:
                work.doubt.add([run.halted])
                yield run.halted
                return

    async for batch in work.partners.open(work.watching(left), right):
        async for result in flow(joined(batch)):
            yield result
    if "right" in node.kind.unmatched:
        async for result in flow(work.unmatched_right()):
            yield result


class _Join:
    def __init__(self, node: nodes.Join, run: Run) -> None:
        self.partners = Partners(node, run, [lambda _: ""] * 2)
        self.doubt = Doubt(run, node.left, [key for key, _ in node.equal], self.partners.keys[0])
        """Which left rows may be missing."""
        self._node, self._run, self._kind = node, run, node.kind
        self._names = column_origins(node, run)
        self._merged = node.merged(*run.plan.catalog.inputs(node))
        self._matched = bytearray()
        """For each right row, whether it has had a partner."""

    async def watching(self, left: Stream) -> Stream:
        async for batch in left:
            if "right" in self._kind.unmatched:
                self.doubt.add([row for row in batch if type(row) is not dict])
            yield batch

    def rows_for(self, row: Row) -> Iterator[Row | Missing]:
        failures: list[Missing] = []
        if self._kind.pairs:
            mine, other = prefixed("left", row), None
            self._matched = self._matched or bytearray(self.partners.count)
            for other, _, position in self.partners.each(row, failures):
                self._matched[position] = True
                yield self._named(mine | other)
            is_matched = other is not None
        elif is_matched := self.partners.exist(row, failures):
            yield from [row] if self._kind.matched else []
            return  # whatever `on` would have said of the other pairs
        yield from failures
        if failures:
            self._doubt_keyless(row)
        elif not is_matched and "left" in self._kind.unmatched:
            if self.partners.are_known(row):
                yield self._named(mine) if self._kind.pairs else row
            else:
                self._run.note_withheld(self._node, "unmatched")

    def unmatched_right(self) -> Iterator[Row]:
        matched = self._matched or bytes(self.partners.count)
        for other, _, position in self.partners:
            if matched[position]:
                continue
            if position in self.partners.untested or self._may_lack_partner(other):
                self._run.note_withheld(self._node, "unmatched")
            else:
                yield self._named(other) | {key: other[f"right.{key}"] for key in self._merged}

    def _may_lack_partner(self, other: Row) -> bool:
        """Whether a left row that is missing could be this right row's partner."""
        if not self.doubt:
            return False
        key = self.partners.keys[1]({unprefixed(name): value for name, value in other.items()})
        return key is not None and self.doubt.rows(key) > 0

    def _doubt_keyless(self, row: Row) -> None:
        """A left row whose key cannot be computed could be any right row's partner."""
        failures: list[Missing] = []
        list(guarded(self.partners.keys[0], [row], "join", failures))
        self.doubt.add(failures)

    def _named(self, pair: Row) -> Row:
        return {name: pair.get(origin) for name, origin in self._names.items()}


def column_origins(node: nodes.Pairing, run: Run) -> dict[str, str]:
    """Without the mark that stands for the unknown columns of an empty side."""
    origins = node.origins(*run.plan.catalog.inputs(node))
    return {name: origin for name, origin in origins.items() if ANY_COLUMN not in name}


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
