"""A lane takes one operator's items: it deduplicates them, looks them up, and packs the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts
from rlmc.planner.sampling import Sampling
from rlmc.runtime.gateway import Gateway
from rlmc.runtime.lanes.answers import Answers, keys_of
from rlmc.runtime.lanes.sender import Sender
from rlmc.runtime.ledger import BudgetHold
from rlmc.runtime.outcomes import Outcome, Question, Stopped
from rlmc.runtime.stats import Stats

FIRST_ITEMS = 100


@dataclass(frozen=True)
class LaneContext:
    """What a session gives every kind of lane."""

    form: Form
    gateway: Gateway
    stats: Stats
    depth: int
    """Deeper lanes go first, so that rows finish before new ones start."""
    symmetric: bool
    sampling: Sampling
    lane_for: Callable[[Task], "Lane"]
    """Opens another lane for the same operator."""


class Lane:
    def __init__(self, context: LaneContext, answers: Answers) -> None:
        self.form, self.stats = context.form, context.stats
        self.waiting: list[Question] = []
        """The pack that is not full yet."""
        self.first: list[tuple[Parts, Outcome | Question]] = []
        """The first items, with their answers, for an optimizer to learn from."""
        self._answers, self._gateway = answers, context.gateway
        self._depth, self._symmetric = context.depth, context.symmetric
        self._sender = Sender(self.form, answers, self._gateway, self.stats)

    @property
    def stopped(self) -> Stopped | None:
        return self._sender.stopped

    def submit(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        """Full packs are sent at once. The rest wait for more items, or for `flush`."""
        entries = self._enter(items)
        *full, self.waiting = list(self.form.packs(self.waiting)) or [[]]
        self._launch(full)
        return entries

    def flush(self, hold: BudgetHold | None = None, serial: int | None = None) -> None:
        waiting, self.waiting = self.waiting, []
        self._launch(self.form.packs(waiting) if waiting else (), hold, serial)

    async def ask(
        self, items: Sequence[Parts], hold: BudgetHold | None = None, serial: int | None = None
    ) -> list[Outcome]:
        """The outcome of each item. A `serial` keeps a place in line that was taken earlier."""
        entries = self._enter(items)
        if probe := self.form.probe(self.waiting):
            self._launch(self.form.packs(probe), hold, serial)
            self.waiting = [question for question in self.waiting if question.holder]
            for question in probe:
                await question.wait()
        self.flush(hold, serial)
        return [(e.outcome or await e.wait()) if type(e) is Question else e for e in entries]  # type: ignore[misc]

    def recall(self, items: Sequence[Parts]) -> list[Row | None]:
        """What the cache already has."""
        return self._answers.recall(items, self._symmetric)

    def _enter(self, items: Sequence[Parts]) -> list[Outcome | Question]:
        keys = keys_of(items, self._symmetric)
        cached, questions = self._answers.cached(keys), self._answers.questions
        entries: list[Outcome | Question] = []
        for item, key in zip(items, keys, strict=True):
            if entry := cached.get(key):
                self.stats.cached += 1
                entries.append(entry)
            elif question := questions.get(key):
                self.stats.duplicates += 1
                if question.holder not in (None, self):
                    question.holder.flush()  # or the two lanes could wait for each other
                entries.append(question)
            else:
                question = questions[key] = Question(item, key, self)
                self.waiting.append(question)
                entries.append(question)
        self.stats.asked += len(items)
        self._gateway.journal.asked(self.stats, self.form, items, keys, cached)
        self.first += zip(items[: FIRST_ITEMS - len(self.first)], entries, strict=False)
        return entries

    def _launch(
        self,
        packs: Iterable[list[Question]],
        hold: BudgetHold | None = None,
        serial: int | None = None,
    ) -> None:
        for pack in packs:
            for question in pack:
                question.holder = None
            place = next(self._gateway.serials) if serial is None else serial
            self._sender.send(pack, (-self._depth, place), hold)
