"""What the operators of one executing plan share."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, closing
from functools import singledispatch
from typing import Any, Protocol, TypeVar

from rlmc.ir.nodes import JoinLLM, Limit, Node, PerRow, RowWise
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Task
from rlmc.planner.dag import Dag
from rlmc.planner.encoders import ROW_ERRORS, Encoder
from rlmc.planner.plan import Plan
from rlmc.runtime.lanes.lane import Lane
from rlmc.runtime.outcomes import Batch, Failure, Missing, Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.session import Session
from rlmc.runtime.spool import Spool
from rlmc.runtime.stats import Stats
from rlmc.runtime.streams import Demand
from rlmc.runtime.subqueries import Subqueries

T = TypeVar("T")

_ONE_PACK, _FIRST_WAVE = 34, 184  # with the margin that a demand adds, one full pack and four

Approximation = dict[str, Any]
"""Has `operator`, `kind` and `message`, and the figures that go with its kind."""


class Observer(Protocol):
    """Is shown what a run's operators decide, which includes the rows and pairs that they drop."""

    def answered(self, node: PerRow, task: Task, row: Row, outcome: Outcome) -> None: ...

    def paired(
        self, node: JoinLLM, left: str, verdicts: Mapping[str, bool], is_certain: bool
    ) -> None:
        """For a join that decides by left rows. Rows are given as the texts that are sent."""


class Run:
    subqueries: Subqueries
    """The executor sets it."""

    def __init__(self, plan: Plan, session: Session) -> None:
        self.plan, self.session = plan, session
        self.stats: dict[Node, Stats] = defaultdict(Stats)
        self.lanes: dict[Node, list[Lane]] = defaultdict(list)
        self.approximations: list[Approximation] = plan.approximations
        self.demands = {node: Demand(node.n) for node in plan.dag.find_all(Limit)}
        self.needed = plan.catalog.needed(plan.dag)
        self._origins: dict[int, tuple[Missing, Node]] = {}
        self._paced: dict[Node, Demand] = {}
        self.observer: Observer | None = None
        self.closing = AsyncExitStack()
        self.tasks: set[asyncio.Task[Any]] = set()

    def schema(self, node: Node) -> Schema:
        return self.plan.catalog.schema(node)

    def demand(self, node: Node) -> Demand | None:
        """Set if the node is read only as far as a limit needs."""
        limit = self.plan.dag.limits.get(node)
        return self.demands[limit] if limit else self._paced.get(node)

    def pace_by_reader(self) -> None:
        """Ask in waves that double, so that a reader who leaves early has paid for little more."""
        # In a batch run, each wave would wait for a job of its own.
        if self.session.batches:
            return
        [root] = self.plan.dag.outputs.values()
        demand = Demand(_FIRST_WAVE, found=_FIRST_WAVE)
        self._paced = dict.fromkeys(Dag({"": Limit(root, _FIRST_WAVE)}).limits, demand)

    def ration(self, first: int = 0) -> None:
        """When the budget may not last, finish rows in waves. The first step would spend it all."""
        steps = self.plan.dag.find_all(PerRow)
        if sum(task.votes or 1 for node in steps for task in node.tasks) > 1:
            rows = max(first, _ONE_PACK)
            self._paced = dict.fromkeys(steps, Demand(rows, found=rows))

    def stream(self, node: Node, *inputs: Stream) -> Stream:
        """The node's operator, counted, and closed when the run ends.

        A gap that it takes from an input and does not pass on follows its last row, so that an
        operator which forgets one cannot make a result look complete.
        """
        owed: dict[int, Missing] = {}
        if not node.may_ignore_gaps:
            inputs = tuple(self._closed_later(_noting_gaps(each, owed)) for each in inputs)
        if node.subqueries:
            rows = self.subqueries.before(node, lambda bound: operate(bound, self, *inputs))
        else:
            rows = operate(node, self, *inputs)
        return self._counted(node, self.stats[node], self._closed_later(rows), owed)

    def origin(self, gap: Missing) -> Node | None:
        """The node that first gave it."""
        return self._origins.get(id(gap), (gap, None))[1]

    def _closed_later(self, rows: Stream) -> Stream:
        self.closing.push_async_callback(rows.aclose)
        return rows

    async def _counted(
        self, node: Node, stats: Stats, rows: Stream, owed: dict[int, Missing]
    ) -> Stream:
        stats.started = stats.started or time.monotonic()  # an estimate starts a node many times
        async for batch in rows:
            gaps = [row for row in batch if type(row) is not dict]
            stats.rows += len(batch) - len(gaps)
            stats.ended = time.monotonic()
            for gap in gaps:
                owed.pop(id(gap), None)
                if type(gap) is Failure:
                    self._origins.setdefault(id(gap), (gap, node))
            if batch:
                yield batch
        stats.ended = time.monotonic()
        if owed:
            yield list(owed.values())

    def note(self, message: str) -> None:
        self.session.gateway.note(message)

    def note_withheld(self, node: Node, claim: str) -> None:
        self.note(
            f"{node.at}: {node.name} left out rows that may or may not be {claim}, since that "
            "depends on answers that are missing."
        )

    def noting_skips(self, encode: Encoder, message: str) -> Encoder:
        """The same encoder, which says so when it gives no text for a row."""

        def noting(row: Row) -> str | None:
            if (text := encode(row)) is None:
                self.note(message)
            return text

        return noting

    def lane(self, node: Node, task: Task, symmetric: bool = False) -> Lane:
        lane = self.session.lane(task, self.stats[node], self.plan.dag.depths[node], symmetric)
        self.lanes[node].append(lane)
        return lane

    def spool(self, width: int = 1) -> Spool:
        shares_texts = any(isinstance(n, RowWise) and n.adds_rows for n in self.plan.dag.nodes)
        return self.closing.enter_context(closing(Spool(width, shares_texts)))

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that is cancelled if it is still going when the run ends."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    @property
    def halted(self) -> Stopped | None:
        reason = self.session.gateway.halted
        return Stopped(reason) if reason else None


async def _noting_gaps(rows: Stream, gaps: dict[int, Missing]) -> Stream:
    async with aclosing(rows):
        async for batch in rows:
            gaps |= {id(row): row for row in batch if type(row) is not dict}
            yield batch


@singledispatch
def operate(node: Node, run: Run, *inputs: Stream) -> Stream:
    """The registry of operators, which `operators/` fills: a node's rows, from its inputs'."""
    raise NotImplementedError(f"{type(node).__name__} has no registered operator")


async def consume(stream: Stream, take: Callable[[Batch], Any]) -> list[Missing]:
    """Hand all of a stream's rows to `take`, and return what was missing among them."""
    missing: list[Missing] = []
    async for batch in stream:
        rows = [row for row in batch if type(row) is dict]
        if len(rows) < len(batch):
            missing += [row for row in batch if type(row) is not dict]
        missing += take(rows) or ()
    return missing


def guarded(
    function: Callable[[Row], T], rows: Batch, operator: str, failures: list[Missing]
) -> Iterator[tuple[Row, T]]:
    """Each row with its value. A row on which the function raises goes to `failures`."""
    for row in rows:
        try:
            yield row, function(row)
        except ROW_ERRORS as error:
            failures.append(failure(row, operator, error))


def failure(row: Row, operator: str, error: Exception, tolerated: bool = False) -> Failure:
    plain = type(error) is ValueError
    return Failure(
        row, operator, str(error) if plain else f"{type(error).__name__}: {error}", tolerated
    )


def missing(row: Row, task: Task, outcome: Outcome) -> Missing:
    """What stands in the stream for a row that the model did not answer."""
    if isinstance(outcome, Unanswered):
        return Failure(row, task.name, outcome.error, task.on_error == "null")
    assert isinstance(outcome, Stopped)
    return outcome
