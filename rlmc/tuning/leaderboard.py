"""Scores candidate prompts, and remembers the best so far."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode, identity, jsonable
from rlmc.lang.tasks import make_demos
from rlmc.models.forms.base import PACK_ROWS
from rlmc.runtime.accounts import Allowance
from rlmc.tuning.answering import Answer, CutShort, Predictions
from rlmc.tuning.evaluator import Evaluator
from rlmc.tuning.labelled import LabelledRow
from rlmc.tuning.predictor import Operator, input_fields, output_fields
from rlmc.tuning.program import Program
from rlmc.tuning.split import Split

Prompts = Mapping[str, Mapping[str, Any]]
"""Each operator's saved state."""


def prompts_of(operators: Mapping[str, Operator]) -> Prompts:
    return {name: operator.dump_state() for name, operator in operators.items()}


class Leaderboard:
    """Optimizers ask for one row at a time, so its whole pack is answered and remembered."""

    def __init__(self, evaluator: Evaluator, split: Split) -> None:
        self.evaluator, self.split = evaluator, split
        self.budget = Allowance()
        """What the search may spend."""
        self.original = prompts_of({n: evaluator.program.operators[n] for n in evaluator.by_name})
        self.best = self.original
        self.scores: dict[str, float] = {}
        """Each candidate's, on the validation rows. The original comes first."""
        self._most_failed = 0
        size = evaluator.session.pack or PACK_ROWS
        size *= max(1, PACK_ROWS // size)
        training = [split.training[at : at + size] for at in range(0, len(split.training), size)]
        self._parts = [split.validation, *training]
        self._places = {
            case.number: (part, at)
            for part, cases in enumerate(self._parts)
            for at, case in enumerate(cases)
        }
        self._predictions: dict[tuple[str, int], Predictions] = {}
        self._wrong: set[str] = set()
        self._lock = threading.RLock()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def program(self, prompts: Prompts) -> Program:
        program: Program = self.evaluator.program.deepcopy()
        for name, state in prompts.items():
            program.operators[name].load_state(state)
        return program

    def case(self, number: int) -> LabelledRow:
        part, at = self._places[number]
        return self._parts[part][at]

    def submit(self, prompts: Prompts) -> None:
        self.answer(prompts, self.split.validation[0])

    def answer(self, prompts: Prompts, case: LabelledRow, sampling: Row | None = None) -> Answer:
        """Raises CutShort."""
        self.check_budget()
        part, at = self._places[case.number]
        with self._lock:
            prompts = self._without_wrong_demos(prompts)
            key = encode([prompts, sampling or {}])
            if (key, part) not in self._predictions:
                self._predictions[key, part] = self._predict(prompts, part, sampling or {})
                if part == 0 and not sampling:
                    self._rank(key, prompts, self._predictions[key, part].answers)
            return self._predictions[key, part].answers[at]

    def check_budget(self) -> None:
        """The optimizer may have swallowed the refusal of one of its own prompts."""
        if reason := self.budget._account.turned_down:
            raise CutShort(reason)

    def _predict(self, prompts: Prompts, part: int, sampling: Row) -> Predictions:
        predictions = self.evaluator.predict(
            self.program(prompts),
            self._parts[part],
            lambda task: replace(task, sampling={**task.sampling, **sampling}),
        )
        for answer in predictions.answers:
            for name in self.at_fault(answer):
                _, inputs, outputs = answer.steps[name]
                self._wrong.add(identity([name, jsonable(inputs | outputs)]))
        return predictions

    def at_fault(self, answer: Answer) -> list[str]:
        """The operators that got a label wrong. If any did, those with no label count too."""
        scores, targets = self.evaluator.scorer.output_scores(answer), self.evaluator.scorer.targets
        found = []
        for name in answer.steps:
            own = [scores[t.name] for t in targets if t.task.name == name and t.name in scores]
            if min(own or scores.values()) < 1:
                found.append(name)
        return found

    def _without_wrong_demos(self, prompts: Prompts) -> Prompts:
        """Some optimizers make demos of answers that were only partly right."""

        def right(name: str, demos: Sequence[Row]) -> list[Row]:
            given = self.original[name]["demos"]
            task = next(task for task in self.evaluator.tasks if task.name == name)
            kept = (d for d in demos if d in given or identity([name, d]) not in self._wrong)
            return [demo for demo in kept if _has_true_quotes(task, demo)]

        return {name: {**s, "demos": right(name, s["demos"])} for name, s in prompts.items()}

    def _rank(self, key: str, prompts: Prompts, answers: Sequence[Answer]) -> None:
        score, failed = self.evaluator.scorer.value(answers), sum(bool(a.error) for a in answers)
        if not self.scores:
            self._most_failed = failed
        # A prompt that makes rows fail would make every later run incomplete.
        fails = failed > self._most_failed
        if not fails and all(score > other + 1e-9 for other in self.scores.values()):
            self.best = prompts
        name = f"Candidate {len(self.scores)}" if self.scores else "The original"
        self.scores[key] = 0.0 if fails else score
        verdict = f"makes {failed} rows fail" if fails else f"scores {score:.3f}"
        logging.getLogger("rlmc.tuning").info(f"{name} {verdict} on the validation rows.")


def _has_true_quotes(task: Task, demo: Row) -> bool:
    """A label that paraphrases its text can be scored against, but is no example of a quote."""
    if not task.has_quotes:
        return True
    fields = input_fields(task) | output_fields(task)
    try:
        make_demos(task, [{name: demo.get(f) for name, f in fields.items()}])
    except Refused:
        return False
    return True
