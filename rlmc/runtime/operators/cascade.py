"""A cascade: the cheap model scores every row, and the main one gets those that it is unsure of."""

import asyncio
import importlib
from array import array
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.tasks import for_cheap_model
from rlmc.ir.values import encode
from rlmc.models.forms.base import Parts, unordered
from rlmc.models.forms.scores import SURE, no_probabilities
from rlmc.phrases import counted
from rlmc.planner.forecasts import cost_of_sample, promise
from rlmc.runtime.cache import key_of
from rlmc.runtime.chance import SpilledList, generator
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.run import Run
from rlmc.runtime.streams import Reader

if TYPE_CHECKING:
    from rlmc.statistics.thresholds import Array

ROWS_AT_ONCE = 10_000
_TIE_BREAK = 1e-9 / 2**32

Entries = list[tuple[Any, Outcome | None]]
"""What a stream carried, each with its outcome, or None if there was nothing to ask about it."""


async def cascade(
    node: nodes.Semantic,
    run: Run,
    stream: Stream,
    item_of: Callable[[Any], Parts | None],
    window: int = ROWS_AT_ONCE,
) -> AsyncGenerator[Entries, None]:
    work, reader = _Cascade(node, run, window), Reader(stream)
    while entries := await reader.take(1000):
        work.spilled.add([(entry, item_of(entry)) for entry in entries])
    try:
        await work.calibrate()
    except Stop as stop:
        work.stopped = Stopped(stop.reason)
    run.approximations.append(said := work.approximation())
    for start, stored in work.windows():
        answered = await work.answer(start, stored)
        said |= work.approximation()  # now, since a limit may never ask for more
        yield answered


class _Cascade:
    def __init__(self, node: nodes.Semantic, run: Run, window: int) -> None:
        assert node.task.cascade
        self.spilled = SpilledList(run.spool())
        self.stopped: Stopped | None = None
        self._task, self._target, self._window = node.task, node.task.cascade, window
        self._session, self._output = run.session, node.task.outputs[0].name
        self._confidence = self._target.confidence or run.session.sampling.confidence
        self._symmetric = getattr(node, "symmetric", False)
        self._main = run.lane(node, node.task, self._symmetric)
        self._cheap = run.lane(node, for_cheap_model(node.task), self._symmetric)
        self._codes = {"false": 0, "true": 1}
        self._labels: list[Any] = [False, True]
        self._decided: Sequence[int] = ()
        """For each position in the list, the code of the label to take, or a negative number."""
        self._asked: list[int] = []
        self._rows = self._taken = self._unscored = 0
        self._needless: str | None = None
        """Why the cheap model was not asked."""

    def windows(self) -> Iterator[tuple[int, list[tuple[Any, Parts | None]]]]:
        stored, start = iter(self.spilled), 0
        while window := list(islice(stored, self._window)):
            yield start, window
            start += len(window)

    async def calibrate(self) -> None:
        """Find the rows that the cheap model may decide. Unscored rows go to the main model."""
        self._needless = await asyncio.to_thread(self._why_needless)
        if not self._needless and (scores := await self._score())[0]:
            await asyncio.to_thread(importlib.import_module, "scipy.stats")  # it takes a second
            self._decided = await self._decide(*scores)

    async def answer(self, start: int, stored: list[tuple[Any, Parts | None]]) -> Entries:
        """An answer that the main model has given, in any run, is free and never the worse one."""
        codes = self._decided[start : start + len(stored)] or [-1] * len(stored)
        coded = [(item, code) for (_, item), code in zip(stored, codes, strict=True) if item]
        outcomes: list[Any] = self._recall([item for item, _ in coded])
        unsure = [at for at, (_, code) in enumerate(coded) if code < 0 and not outcomes[at]]
        if not self.stopped:
            asked = await self._main.ask([coded[at][0] for at in unsure])
            for at, outcome in zip(unsure, asked, strict=True):
                outcomes[at] = outcome
        for at, (_, code) in enumerate(coded):
            if not outcomes[at]:
                outcomes[at] = self.stopped or {self._output: self._labels[code]}
                self._taken += not self.stopped
        self._rows += len(coded)
        found = iter(outcomes)
        return [(entry, next(found) if item else None) for entry, item in stored]

    def approximation(self) -> dict[str, Any]:
        cheap = self._cheap.form.endpoint.name
        return {
            "operator": self._task.name,
            "kind": "cascade",
            "model": cheap,
            **self._target.targets,
            "confidence": self._confidence,
            "rows": self._rows,
            "sampled": len(self._asked),
            "cheap": self._taken,
            "message": f"In {self._task.name}, {self._story(cheap)}",
        }

    def _why_needless(self) -> str | None:
        windows = ([item for _, item in stored if item] for _, stored in self.windows())
        items = next((items for items in windows if None in self._recall(items)), None)
        if not items:
            return "the main model had none left to answer"
        if cost_of_sample(self._session.form(self._task), items, self.spilled.size) is None:
            return "checking it would cost nearly as much as judging every pair in blocks"
        return None

    def _story(self, cheap: str) -> str:
        rows = counted(self._rows, "pair" if self._task.kind == "join" else "row")
        if self.stopped:
            return f"the run was stopped before {cheap} could be checked, so it decided nothing."
        if self._taken:
            said = f"{cheap} decided {self._taken:,} of {rows}. "
            said += promise(self._target, self._confidence)
            return said + (" That is for a complete result." if self._main.stopped else "")
        if self._needless:
            return f"{cheap} was not asked about the {rows}, since {self._needless}."
        why = "could score none" if self._unscored == self._rows else "could be trusted with none"
        return f"{cheap} {why} of the {rows}, so all went to the main model."

    async def _score(self) -> tuple[Sequence[int], Sequence[int], Sequence[float]]:
        """The position, label and sureness of every row that the cheap model answers."""
        positions, guesses, sure = array("q"), array("q"), array("d")
        for start, stored in self.windows():
            items = {at: item for at, (_, item) in enumerate(stored, start) if item}
            outcomes = await self._ask_cheap(list(items.values()), probe=not positions)
            for (at, item), outcome in zip(items.items(), outcomes, strict=True):
                if isinstance(outcome, Stopped):
                    raise Stop(outcome.reason)
                if isinstance(outcome, Unanswered):
                    self._unscored += 1
                    continue
                positions.append(at)
                guesses.append(self._code(outcome))
                # Equal rows tie, and so fall on one side of a threshold. Others do not.
                lot = int.from_bytes(key_of(self._keyed(item))[:4])
                sure.append(outcome[SURE] - lot * _TIE_BREAK)
        return positions, guesses, sure

    async def _ask_cheap(self, items: list[Parts], probe: bool) -> list[Outcome]:
        """One row goes first, to find out for next to nothing whether probabilities come back."""
        first = await self._cheap.ask(items[:1]) if probe else []
        for outcome in first:
            if isinstance(outcome, Unanswered) and "logprob" in outcome.error.lower():
                raise no_probabilities(self._cheap.form.endpoint, outcome.error)
        return first + await self._cheap.ask(items[len(first) :])

    async def _decide(self, *scores: Sequence[float]) -> Sequence[int]:
        import numpy as np

        from rlmc.statistics import thresholds

        positions, guesses, sure = map(np.array, scores)

        async def ask(sample: "Array") -> "Array":
            return np.array(await self._label(positions[sample].tolist()), int)

        target, risk = self._target, 1 - self._confidence
        rng = generator(self._session.sampling.seed, f"cascade {self._task.name}")
        if target.accuracy:
            found = await thresholds.for_accuracy(guesses, sure, target.accuracy, risk, rng, ask)
        else:
            yes = np.where(guesses == thresholds.YES, sure, 1 - sure)
            found = await thresholds.for_retrieval(
                yes, target.precision, target.recall, risk, rng, ask
            )
        decided = np.full(self.spilled.size, thresholds.UNKNOWN)
        decided[positions] = found
        decided[self._asked] = thresholds.UNKNOWN  # a sampled row that failed stays a failure
        return array("q", decided.tolist())

    async def _label(self, positions: list[int]) -> list[int]:
        """In input order, in which neighbouring pairs share their rows."""
        ordered, codes = sorted(positions), dict[int, int]()
        for start in range(0, len(ordered), self._window):
            some = ordered[start : start + self._window]
            outcomes = await self._main.ask([item for _, item in self.spilled.at(some)])
            for at, outcome in zip(some, outcomes, strict=True):
                if isinstance(outcome, Stopped):
                    raise Stop(outcome.reason)
                codes[at] = -1 if isinstance(outcome, Unanswered) else self._code(outcome)
        self._asked += positions
        return [codes[at] for at in positions]

    def _code(self, answer: Row) -> int:
        label = answer[self._output]
        if (name := encode(label)) not in self._codes:
            self._codes[name] = len(self._labels)
            self._labels.append(label)
        return self._codes[name]

    def _keyed(self, item: Parts) -> Parts:
        return unordered(item) if self._symmetric else item

    def _recall(self, items: list[Parts]) -> list[Row | None]:
        return self._session.recall(self._main.form, list(map(self._keyed, items)))
