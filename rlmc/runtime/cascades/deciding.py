"""Score a cascade's rows, test the scores on a sample, and answer each row from the right model."""

import asyncio
import importlib
from typing import Any

import numpy as np

from rlmc.ir import nodes
from rlmc.ir.tasks import for_cheap_model
from rlmc.phrases import counted
from rlmc.planner.forecasts import cost_of_sample, promise
from rlmc.runtime.cascades.learned import LearnedScorer
from rlmc.runtime.cascades.prompted import PromptedScorer
from rlmc.runtime.cascades.rows import CascadeRows, Stored
from rlmc.runtime.cascades.scoring import Scorer, Scores
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Entries, Stopped
from rlmc.runtime.run import Run
from rlmc.statistics import sequential, thresholds
from rlmc.statistics.seeds import generator
from rlmc.statistics.thresholds import UNKNOWN, YES, Array


class Decider:
    def __init__(self, node: nodes.Semantic, run: Run, window: int) -> None:
        task, self._session = node.task, run.session
        assert task.cascade
        self.rows = rows = CascadeRows(node, run, window)
        self._task, self._target = task, task.cascade
        self._confidence = task.cascade.confidence or run.session.sampling.confidence
        self._goal = sequential.Goal(1 - self._confidence, **task.cascade.targets)
        self._scorer: Scorer = (
            PromptedScorer(rows, run.lane(node, for_cheap_model(task), rows.symmetric))
            if task.cascade.cheap
            else LearnedScorer(rows, run.session, self._goal, self._generator("training"))
        )
        self._decided: Array = np.zeros(0, int)
        """For each position, the code of the label to take, or UNKNOWN."""
        self._stopped: Stopped | None = None
        self._count = self._sampled = self._taken = self._yeses = 0
        self._needless: str | None = None
        """Why the cheap model was not asked."""
        self._shortfall = "could be trusted with none of"

    async def calibrate(self) -> None:
        """Find the rows that the cheap model may decide. Unscored rows go to the main model."""
        self._decided = np.full(len(self.rows.keys), UNKNOWN)
        self._needless = await asyncio.to_thread(self._why_needless)
        if self._needless:
            return
        try:
            if isinstance(scores := await self._scorer.score(), str):
                self._shortfall = scores
                return
            await asyncio.to_thread(importlib.import_module, "scipy.stats")  # it takes a second
            self._decided[scores.positions] = await self._test(scores)
        except Stop as stop:
            self._stopped = Stopped(stop.reason)
        # A sampled row that failed stays a failure, and so do its duplicates.
        self._decided[self.rows.among(list(self.rows.answered))] = UNKNOWN

    async def answer(self, start: int, stored: Stored) -> Entries:
        """An answer that the main model has given, in any run, is free and never the worse one."""
        codes = self._decided[start : start + len(stored)].tolist()
        coded = [(item, code) for (_, item), code in zip(stored, codes, strict=True) if item]
        outcomes: list[Any] = self.rows.recall([item for item, _ in coded])
        unsure = [at for at, (_, code) in enumerate(coded) if code < 0 and not outcomes[at]]
        if not self._stopped:
            asked = await self.rows.main.ask([coded[at][0] for at in unsure])
            for at, outcome in zip(unsure, asked, strict=True):
                outcomes[at] = outcome
        output = self._task.outputs[0].name
        for at, (_, code) in enumerate(coded):
            if not outcomes[at]:
                outcomes[at] = self._stopped or {output: self.rows.labels[code]}
                self._taken += not self._stopped
        self._count += len(coded)
        self._yeses += sum(type(each) is dict and each[output] is True for each in outcomes)
        found = iter(outcomes)
        return [(entry, next(found) if item else None) for entry, item in stored]

    def approximation(self) -> dict[str, Any]:
        return {
            "operator": self._task.name,
            "kind": "cascade",
            "model": self._scorer.name,
            **self._target.targets,
            "confidence": self._confidence,
            "rows": self._count,
            **self._scorer.figures,
            "sampled": self._sampled,
            "cheap": self._taken,
            "message": f"In {self._task.name}, {self._story(self._scorer.name)}",
        }

    def _why_needless(self) -> str | None:
        windows = ([item for _, item in stored if item] for _, stored in self.rows.windows())
        items = next((items for items in windows if None in self.rows.recall(items)), None)
        if not items:
            return "the main model had none left to answer"
        if cost_of_sample(self._session.form(self._task), items, len(self.rows.keys)) is None:
            return "checking it would cost nearly as much as judging every pair in blocks"
        return None

    async def _test(self, scores: Scores) -> Array:
        async def ask(sample: Array) -> Array:
            labels = await self.rows.label(scores.positions[sample])
            self._sampled += len(sample)
            return labels

        goal, rng, labels = self._goal, self._generator("cascade"), scores.labels
        sure = scores.sure - self.rows.tie_breaks(scores.positions)
        if scores.errors is not None:
            guesses = sequential.Guesses(labels, sure, scores.errors)
            return await sequential.decide(goal, scores.known, guesses, rng, ask)
        if goal.accuracy:
            return await thresholds.for_accuracy(labels, sure, goal.accuracy, goal.risk, rng, ask)
        yes = np.where(labels == YES, sure, 1 - sure)
        return await thresholds.for_retrieval(yes, goal.precision, goal.recall, goal.risk, rng, ask)

    def _generator(self, purpose: str) -> np.random.Generator:
        return generator(self._session.sampling.seed, f"{purpose} {self._task.name}")

    def _story(self, cheap: str) -> str:
        rows = counted(self._count, self._task.shape)
        if self._stopped:
            return f"the run was stopped before {cheap} could be checked, so it decided nothing."
        if self._needless:
            return f"{cheap} was not asked about the {rows}, since {self._needless}."
        if not self._taken:
            return f"{cheap} {self._shortfall} the {rows}, so all went to the main model."
        said = f"{cheap} decided {self._taken:,} of {rows}. "
        said += promise(self._target, self._confidence)
        if self.rows.main.stopped:
            return f"{said} That is for a complete result."
        is_rare = self._yeses < (1 - (self._target.accuracy or 1)) * self._count
        if is_rare and self._task.outputs[0].type is bool:
            said += " A yes is so rare that this allows missing them all. To find them, set recall."
        return said
