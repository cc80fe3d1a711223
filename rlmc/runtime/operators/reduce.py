"""reduce_llm: an ordered tree of requests for each group."""

import asyncio
import functools
import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile, tee
from typing import Any, TypeVar

import regex

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, reader
from rlmc.ir.rows import Row
from rlmc.ir.tasks import combining
from rlmc.ir.values import encode
from rlmc.models.forms import Item
from rlmc.models.forms.base import Parts, leaf_room, leaves, payload
from rlmc.models.pictures import marks_in
from rlmc.models.usage import Usage
from rlmc.planner.encoders import encoder, keyer
from rlmc.planner.quoting import texts_of
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.ledger import BudgetHold
from rlmc.runtime.outcomes import Missing, Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.quoting import GroupQuotes
from rlmc.runtime.run import Run, consume, missing, operate
from rlmc.runtime.streams import Demand

T = TypeVar("T")

_MOST_LEVELS = 12
_LEAST_PIECE = 16  # tokens. If a piece this small is too long, the row is not to blame.
_WORTH_DIVIDING = 1000  # tokens. Halves of a shorter step would cost about as much as the whole.
_LAST_STEP_CHARACTERS = 16_000
_BREAKS = (r"\n\s*\n", r"\p{Sentence_Terminal}\s*", r"\s+")

Piece = tuple[str, Row]
"""What a model is sent, and the row to name if that fails."""


@operate.register
async def reduce_llm(node: nodes.Reduce, run: Run, rows: Stream) -> Stream:
    schema, spool = run.schema(node.child), run.spool()
    key, text = keyer(node.by, schema), encoder(node.task.inputs, schema, lambda _: False)
    keys = {name: reader(name, schema) for name in node.by}
    named = {n: reader(n, schema) for n in node.task.inputs if column_of(n, node.by)}
    texts = texts_of(node.task, schema)
    lowest, upper = run.lane(node, node.task), run.lane(node, combining(node.task))

    async def group(found: str, hold: BudgetHold) -> list[Row | Missing]:
        members = spool.get(found)
        first = next(members)
        quotes = GroupQuotes(lambda: spool.get(found), texts) if node.task.has_quotes else None

        @functools.cache
        def combiner() -> Lane:
            values = {name: read(first) for name, read in named.items()}
            lane = run.lane(node, combining(node.task, values)) if values or quotes else upper
            lane.form.quotable = quotes.quotable if quotes else None
            return lane

        pieces = ((text(row) or "", row) for row in chain([first], members))
        group_keys = {name: read(first) for name, read in keys.items()}
        return await _Reduction(run, lowest, combiner, hold, group_keys, quotes).answer(pieces)

    with run.session.ledger.hold(_last_step(upper, run)) as hold:
        yield await consume(rows, lambda batch: spool.add(((key(row),), row) for row in batch))
        for wave in _waves(iter(spool.keys()), run.demand(node)):
            async for result in _in_order(run, (group(found, hold) for found in wave)):
                yield result


def _waves(groups: Iterator[T], demand: Demand | None) -> Iterator[Iterable[T]]:
    """Under a limit, only as many groups at a time as it is likely to need."""
    if not demand:
        yield groups
        return
    pulled = 0
    while wave := list(islice(groups, demand.wave(pulled) if pulled else demand.wanted)):
        pulled += len(wave)
        yield wave


def _last_step(lane: Lane, run: Run) -> Usage:
    """Enough for a full request if that is a small share of the budget, or else a short one."""
    form, left = lane.form, run.session.ledger.left
    request = form.request([Item((encode("word " * (_LAST_STEP_CHARACTERS // 5)),))])
    full = form.endpoint.worst(replace(request, limit=form.request([Item(())]).limit))
    shares = [
        left(unit) / 10 / amount for unit in ("usd", "tokens") if (amount := getattr(full, unit))
    ]
    return replace(full * max(0.15, min(1, *shares)), calls=1)


async def _in_order(run: Run, jobs: Iterable[Coroutine[Any, Any, T]]) -> AsyncIterator[T]:
    """Several at a time, with results in order."""
    started = map(run.start, jobs)
    running = deque(islice(started, 2 * run.session.gateway.concurrency))
    while running:
        yield await running.popleft()
        running.extend(islice(started, 1))


class _Reduction:
    """One group's steps: `lane` reads its rows, and `combiner` gives the lane for their answers."""

    def __init__(
        self,
        run: Run,
        lane: Lane,
        combiner: Callable[[], Lane],
        hold: BudgetHold,
        keys: Row,
        quotes: GroupQuotes | None,
    ) -> None:
        self._run, self._hold, self._keys, self._quotes = run, hold, keys, quotes
        self._lane, self._combiner, self._task = lane, combiner, lane.form.task
        self._serial = next(run.session.gateway.serials)  # earlier groups finish first
        self._missing: list[Missing] = []
        self._stopped: Stopped | None = None
        self._first_step: list[Piece] = []

    async def answer(self, pieces: Iterator[Piece]) -> list[Row | Missing]:
        answers = await self._level(self._lane, pieces)
        for _ in range(_MOST_LEVELS):
            if len(answers) <= 1 or self._stopped:
                break
            higher = await self._level(self._combiner(), map(self._piece, answers))
            if self._stopped:
                break
            answers, lower = higher, answers
            if len(answers) >= len(lower) and len(encode(answers)) > 0.9 * len(encode(lower)):
                break  # another level would cost as much, and come no nearer to one answer
        if self._stopped:  # among whole groups, an answer from part of one would pass for whole
            answers = [] if self._keys else await self._salvage(answers)
        elif len(answers) > 1:
            error = "its partial answers are too long to combine. Ask for a shorter answer."
            self._missing.append(missing(self._keys, self._task, Unanswered(error, "overflow")))
            answers = []
        if not answers and not self._stopped and self._task.on_error == "null":
            answers = [dict.fromkeys(output.name for output in self._task.outputs)]
        gaps = [*self._missing, *filter(None, [self._stopped])]
        return [*gaps, *(self._keys | answer for answer in answers)]

    def _piece(self, answer: Row) -> Piece:
        return payload(list(answer), list(answer.values())), self._keys | answer

    async def _level(self, lane: Lane, pieces: Iterable[Piece]) -> list[Row]:
        steps = self._steps(lane, pieces)
        head = list(islice(steps, 2))
        self._first_step = self._first_step or next(iter(head), [])
        hold = self._hold if len(head) == 1 else None
        wanted = takewhile(lambda _: not self._stopped, chain(head, steps))
        jobs = (self._step(lane, step, hold) for step in wanted)
        return [answer async for answers in _in_order(self._run, jobs) for answer in answers]

    def _steps(self, lane: Lane, pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
        texts, whole = tee(part for piece in pieces for part in _fitting(lane, piece))
        for leaf in leaves(lane.form, (text for text, _ in texts)):
            yield list(islice(whole, len(leaf)))

    async def _step(
        self, lane: Lane, pieces: list[Piece], hold: BudgetHold | None = None
    ) -> list[Row]:
        """One answer, or several if the rows had to be divided."""
        if self._was_divided(lane, pieces):
            return await self._each(lane, _halved_step(lane, pieces))
        outcome = await self._ask(lane, pieces, hold)
        if isinstance(outcome, dict):
            return [outcome]
        if isinstance(outcome, Stopped):
            if not (lane.stopped or self._stopped) and _is_long(lane, pieces):
                return await self._each(lane, _halved_step(lane, pieces))  # a half reserves less
            self._stopped = outcome
            return []
        may_divide = outcome.cause != "unreadable" if pieces[1:] else outcome.cause == "overflow"
        if may_divide and len(halves := _halved_step(lane, pieces)) > 1:
            return await self._each(lane, halves)
        rows = {id(row): row for _, row in pieces}.values()
        self._missing += [missing(row, self._task, outcome) for row in rows]
        return []

    async def _each(self, lane: Lane, steps: list[list[Piece]]) -> list[Row]:
        found = await asyncio.gather(*(self._run.start(self._step(lane, step)) for step in steps))
        return list(chain.from_iterable(found))

    def _was_divided(self, lane: Lane, pieces: list[Piece]) -> bool:
        """Whether an earlier run, short of budget, paid for parts of this step."""
        if not _is_long(lane, pieces) or self._is_paid_for(lane, pieces):
            return False
        halves = _halved_step(lane, pieces)
        return any(self._is_paid_for(lane, h) or self._was_divided(lane, h) for h in halves)

    def _is_paid_for(self, lane: Lane, pieces: list[Piece]) -> bool:
        return self._run.session.recall(lane.form, [_item(pieces)]) != [None]

    async def _ask(self, lane: Lane, pieces: list[Piece], hold: BudgetHold | None) -> Outcome:
        [outcome] = await lane.ask([_item(pieces)], hold, self._serial)
        if not (self._quotes and isinstance(outcome, dict)):
            return outcome
        place = self._quotes.from_rows if lane is self._lane else self._quotes.from_answers
        return place(outcome, [row for _, row in pieces])

    async def _salvage(self, answers: list[Row]) -> list[Row]:
        """Spend what was kept back on one answer, from all the answers or rows that it covers."""
        lane = self._combiner() if answers else self._lane
        pieces = next(self._steps(lane, map(self._piece, answers)), self._first_step)
        while len(pieces) > bool(answers):
            if isinstance(outcome := await self._ask(lane, pieces, self._hold), dict):
                return [outcome]
            pieces = pieces[: len(pieces) // 2]
        return answers[:1]


def _item(pieces: list[Piece]) -> Parts:
    return tuple(text for text, _ in pieces)


def _is_long(lane: Lane, pieces: list[Piece]) -> bool:
    can_divide = len(pieces) > 1 or not marks_in(pieces[0][0])
    return can_divide and sum(map(lane.form.size, _item(pieces))) >= _WORTH_DIVIDING


def _halved_step(lane: Lane, pieces: list[Piece]) -> list[list[Piece]]:
    """A step as two, unless it is one short piece."""
    if len(pieces) == 1:
        return [[half] for half in _halves(lane, pieces[0])]
    return [pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]]


def _fitting(lane: Lane, piece: Piece) -> Iterator[Piece]:
    """A row that is too long for one request becomes several. None of its text is lost."""
    fits = lane.form.size(piece[0]) <= leaf_room(lane.form)
    if fits or len(halves := _halves(lane, piece)) == 1:
        yield piece
    else:
        for half in halves:
            yield from _fitting(lane, half)


def _halves(lane: Lane, piece: Piece) -> list[Piece]:
    text, row = piece
    if lane.form.size(text) < 2 * _LEAST_PIECE or marks_in(text):  # a picture cannot be cut
        return [piece]
    value = json.loads(text)
    if isinstance(value, dict):  # the longest field is cut, and each half keeps the others
        name = max(value, key=lambda name: len(encode(value[name])))
        if isinstance(value[name], str) and len(value[name]) > len(text) / 2:
            return [(encode(value | {name: half}), row) for half in _cut(value[name])]
        value = text
    return [(encode(half), row) for half in _cut(value)]


def _cut(text: str) -> tuple[str, str]:
    middle = len(text) // 2
    for pattern in _BREAKS:
        if found := regex.compile(pattern).search(text, middle, middle + middle // 3):
            return text[: found.end()], text[found.end() :]
    return text[:middle], text[middle:]
