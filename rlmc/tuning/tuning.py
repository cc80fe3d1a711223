"""`rlmc.tune`: look for better prompts, and check them on rows that the search never saw."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from rlmc.errors import Error
from rlmc.ir.rows import Row
from rlmc.models.endpoint import Endpoint
from rlmc.models.usage import Usage
from rlmc.runtime.budget import UNITS
from rlmc.runtime.options import Options, lists_options
from rlmc.tuning import optimizers, search, text
from rlmc.tuning.answering import CutShort, Sitting
from rlmc.tuning.contest import Contest
from rlmc.tuning.exam import Exam
from rlmc.tuning.labels import Columns
from rlmc.tuning.metrics import Metric, Score
from rlmc.tuning.program import Program
from rlmc.tuning.split import split

_LAST_STEP = 8  # times the first one's likely cost: demos add to it, and the worst case must fit


@dataclass(frozen=True)
class Change:
    operator: str
    before: str
    after: str
    """The instructions."""
    demos: Sequence[Row]


@dataclass(frozen=True, repr=False)
class Tuning:
    """Print it for the whole story."""

    program: Program
    """A copy with the best prompts. They are the original's if there are no `changes`."""
    changes: Sequence[Change]
    before: Score | None
    after: Score | None
    """The best candidate's, on the same held-out rows. None if it was not measured."""
    gain: tuple[float, float] | None
    """A 95% interval for the difference."""
    optimizer: str
    candidates: int
    stopped: str | None
    """Why it was cut short, if it was."""
    usage: Usage
    notes: Sequence[str] = ()
    """What went wrong in the optimizer, if anything did."""

    def __repr__(self) -> str:
        return text.tuning(self)


@lists_options("tune")
def tune(
    program: Any,
    labelled: Any,
    *,
    labels: Columns = None,
    metric: Metric = None,
    optimizer: optimizers.Optimizer = optimizers.SEARCH,
    instructions: search.Instructions = (),
    prompt_model: Any = None,
    holdout: float = 0.3,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Tuning:
    """Improve `program` on a table whose columns hold its operators' inputs and right answers.

    Args:
        labels: the column of labels, or one for each output, if it is not named after the output.
        metric: "accuracy", "f1", "overlap", or a function from a label and an answer to 0..1.
        optimizer: "search", "bootstrap", "random-search", "mipro", "gepa", "simba", "copro", or
            a function from a DSPy metric to a DSPy optimizer.
        instructions: candidates of your own, as a list or by operator. They are tried first.
        prompt_model: the model that writes instructions. By default it is `model`.
        holdout: the share of the rows that is kept for the report. `seed` decides which.
    """
    exam = Exam(program, labelled, labels, metric, params, options)
    seed = exam.session.sampling.seed
    parts = split(exam.labelled, exam.tasks, holdout, seed)
    candidates = search.read_instructions(instructions, exam)
    writer = optimizers.writer(optimizer, lambda: exam.session.endpoint(prompt_model))
    endpoints = [*exam.endpoints(), *filter(None, [writer])]
    work = _Work(exam, Contest(exam, parts))
    with exam.underway("tune") as details:
        if work.attempt(lambda: work.begin(endpoints)):
            with work.contest.budget:
                work.attempt(lambda: _search(work.contest, candidates, optimizer, writer, seed))
            if work.stopped != "interrupt":
                work.attempt(work.confirm)
        result = work.result(optimizer if isinstance(optimizer, str) else "custom")
        details.update(stopped=result.stopped, report=str(result))
    return result


def _search(
    contest: Contest,
    instructions: Mapping[str, Sequence[str]],
    optimizer: optimizers.Optimizer,
    writer: Endpoint | None,
    seed: int,
) -> None:
    contest.enter(contest.original)
    search.try_instructions(contest, instructions)
    if optimizer == optimizers.SEARCH:
        search.try_demos(contest, seed)
    else:
        optimizers.optimize(contest, optimizer, writer, seed)


class _Work:
    """What is known so far. Whenever it stops, there is a result."""

    def __init__(self, exam: Exam, contest: Contest) -> None:
        self.exam, self.contest = exam, contest
        self.stopped: str | None = None
        self._notes: list[str] = []
        self._before: Sitting | None = None
        self._after: Sitting | None = None

    def attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except CutShort as cut:
            self.stopped = self.stopped or cut.reason
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        except optimizers.Failed as failure:  # what was found until then has been paid for
            logging.getLogger("rlmc").warning(str(failure))
            self._notes.append(str(failure))
            self.stopped = "optimizer"
        return not self.stopped

    def begin(self, endpoints: Sequence[Endpoint]) -> None:
        """Score the original, and keep back from the search what scoring the winner will take."""
        exam, cases, started = self.exam, self.contest.split.held_out, time.monotonic()
        exam.prepare(endpoints)
        self._before = exam.sit(exam.program, cases)
        if all(answer.error for answer in self._before.answers):
            raise Error(f"Every held-out row failed. The first: {self._before.answers[0].error}")
        cost, ledger = self._before.cost_of(len(cases)), exam.new_session().ledger
        needed = {unit: getattr(cost, unit) * _LAST_STEP for unit in UNITS}
        needed["calls"] = 2 * (cost.calls + len(exam.tasks))
        needed["seconds"] = max(
            _LAST_STEP * (time.monotonic() - started), ledger.left("seconds") / 5
        )
        for unit, kept in needed.items():
            if (left := ledger.left(unit)) < math.inf:
                setattr(self.contest.budget, unit, left - min(kept, left / 2))

    def confirm(self) -> None:
        contest = self.contest
        if contest.best != contest.original:
            self._after = self.exam.sit(contest.program(contest.best), contest.split.held_out)

    def result(self, optimizer: str) -> Tuning:
        contest, marker, sittings = self.contest, self.exam.marker, (self._before, self._after)
        before, after = (marker.score(sitting) if sitting else None for sitting in sittings)
        lost = before and after and (after.value <= before.value or after.failed > before.failed)
        prompts = contest.original if lost else contest.best
        changes = [
            Change(name, _instruction(contest.original[name]), _instruction(state), state["demos"])
            for name, state in prompts.items()
            if state != contest.original[name]
        ]
        return Tuning(
            contest.program(prompts),
            changes,
            before,
            after,
            marker.gain(self._before, self._after) if self._before and self._after else None,
            optimizer,
            max(0, len(contest.scores) - 1),
            self.stopped,
            self.exam.spent,
            self._notes,
        )


def _instruction(state: Mapping[str, Any]) -> str:
    return str(state["instruction"] or state["written"]["instruction"])
