"""A lane that answers a whole window of items at a time, by asking other lanes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.forms.base import Parts, unordered
from rlmc.runtime.lanes.lane import FIRST_ITEMS, Lane, LaneContext
from rlmc.runtime.ledger import BudgetHold
from rlmc.runtime.outcomes import Outcome, Question, Stopped


class WindowedLane(Lane, ABC):
    """It sends nothing itself, so it has neither a sender nor answers of its own."""

    def __init__(self, context: LaneContext) -> None:
        self.form, self.stats, self.waiting, self.first = context.form, context.stats, [], []
        self.inner: list[Lane] = []
        self._lane_for, self._gateway = context.lane_for, context.gateway
        self._symmetric, self._sampling = context.symmetric, context.sampling
        self._held: dict[Parts, Question] = {}

    @property
    @abstractmethod
    def window(self) -> int:
        """How many distinct items it waits for."""

    @property
    def repeats(self) -> int:
        """How often an item is asked about, at the least."""
        return 1

    @abstractmethod
    async def answer(self, items: list[Parts]) -> list[Outcome]:
        """The outcome of each of these distinct items."""

    @property
    def stopped(self) -> Stopped | None:
        return next((lane.stopped for lane in self.inner if lane.stopped), None)

    def submit(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        entries: list[Outcome | Question] = []
        for item in items:
            if question := self._held.get(item):
                self._count_duplicates(1)
            else:
                question = self._held[item] = Question(item, b"", None)
                self.waiting.append(question)
            entries.append(question)
            if len(self.waiting) >= self.window:
                self.flush()
        self.first += zip(items[: FIRST_ITEMS - len(self.first)], entries, strict=False)
        return entries

    def flush(self, hold: BudgetHold | None = None, serial: int | None = None) -> None:
        if self.waiting:
            self._gateway.spawn(self._settle(self.waiting))
            self.waiting, self._held = [], {}

    async def ask(
        self, items: Sequence[Parts], hold: BudgetHold | None = None, serial: int | None = None
    ) -> list[Outcome]:
        keys = list(map(unordered, items)) if self._symmetric else items
        distinct = dict(zip(keys, items, strict=True))
        self._count_duplicates(len(items) - len(distinct))
        answers = await self.answer(list(distinct.values())) if items else []
        outcomes = list(map(dict(zip(distinct, answers, strict=True)).__getitem__, keys))
        self.first += zip(items[: FIRST_ITEMS - len(self.first)], outcomes, strict=False)
        return outcomes

    def recall(self, items: Sequence[Parts]) -> list[Row | None]:
        """Only `answer` knows what the other lanes' answers come to."""
        return [None] * len(items)

    def _open(self, task: Task) -> Lane:
        self.inner.append(lane := self._lane_for(task))
        return lane

    def _count_duplicates(self, count: int) -> None:
        self.stats.asked += count * self.repeats
        self.stats.duplicates += count * self.repeats

    async def _settle(self, questions: list[Question]) -> None:
        outcomes: list[Outcome] = [Stopped("interrupt")] * len(questions)
        try:
            outcomes = await self.answer([question.parts for question in questions])
        finally:  # or whoever waits for these would wait for ever
            for question, outcome in zip(questions, outcomes, strict=True):
                question.settle(outcome)
