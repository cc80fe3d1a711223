"""`rlmc.tune`: look for better prompts, and check them on rows that the search never saw."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from rlmc.api.running import ProgramLike
from rlmc.errors import Error
from rlmc.ir.rows import Row
from rlmc.models.endpoint import Endpoint
from rlmc.models.usage import Usage
from rlmc.notices import notice
from rlmc.runtime.accounts import UNITS
from rlmc.runtime.budget import charged_to
from rlmc.runtime.options import Options, lists_options
from rlmc.tuning import optimizers, reports, search
from rlmc.tuning.answering import CutShort, Predictions
from rlmc.tuning.evaluator import Evaluator
from rlmc.tuning.labelled import Columns
from rlmc.tuning.leaderboard import Leaderboard
from rlmc.tuning.metrics import Metric, Score
from rlmc.tuning.pictures import check_tunable
from rlmc.tuning.program import Program
from rlmc.tuning.split import split

# Scoring the winner may cost this many times as much as scoring the original, since demos add
# tokens and the worst case must fit.
_LAST_STEP = 8


@dataclass(frozen=True)
class Change:
    operator: str
    before: str
    after: str
    """The instructions."""
    demos: Sequence[Row]


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` found. Print it for a report.

    >>> table = [{"n": n, "even": n % 2 == 0} for n in range(20)]
    >>> parity = lambda P: P.rows().map_llm("Even? {n}", even=bool)
    >>> tuning = rlmc.tune(parity, table, model=fake_model({"Even": lambda r: r["n"] % 2 == 0}))
    >>> tuning.before.value, tuning.changes  # nothing can beat a perfect score
    (1.0, [])
    """

    program: Program
    """A copy with the best prompts. They are the original's if there are no `changes`."""
    changes: Sequence[Change]
    """For each operator that changed, its instruction before and after, and its demos."""
    before: Score | None
    """The original's score on the held-out rows."""
    after: Score | None
    """The best candidate's, on the same held-out rows. None if it was not measured."""
    gain: tuple[float, float] | None
    """A 95% interval for the difference."""
    optimizer: str
    candidates: int
    """How many were scored."""
    stopped: str | None
    """Why it was cut short, if it was."""
    usage: Usage
    notes: Sequence[str] = ()
    """Warnings about the table, and what went wrong in the optimizer."""

    def __repr__(self) -> str:
        return reports.tuning(self)


@lists_options("tune")
def tune(
    program: ProgramLike,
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
        program: it is left as it is. The result has a tuned copy.
        labelled: a table, as a list of dicts, a DataFrame or `load(...)`.
        labels: the column of labels, or one for each output, if it is not named after the output.
        metric: "accuracy", "f1", "overlap", or a function from a label and an answer to 0..1.
        optimizer: "search", "bootstrap", "random-search", "mipro", "gepa", "simba", "copro", or
            a function from a DSPy metric to a DSPy optimizer.
        instructions: candidates of your own, as a list or by operator. They are tried first.
        prompt_model: the model that writes instructions. By default it is `model`.
        holdout: the share of the rows that is kept for the report. `seed` decides which.
        params: values for the program's parameters.

    >>> table = [{"text": "a" * n, "long": n > 10} for n in range(1, 21)]
    >>> sizes = lambda P: P.rows().map_llm("Long? {text}", long=bool)
    >>> model = fake_model({"Long?": True, "Over ten": lambda text: len(text) > 10})
    >>> tuning = rlmc.tune(sizes, table, instructions=["Over ten letters?"], model=model)
    >>> tuning.changes[0].after, tuning.after.value
    ('Over ten letters?', 1.0)
    """
    evaluator = Evaluator("tune", program, labelled, labels, metric, params, options)
    check_tunable(evaluator.tasks, evaluator.labelled.pictures, evaluator.labelled.cases[0].row)
    seed = evaluator.session.sampling.seed
    parts = split(evaluator.labelled, evaluator.tasks, holdout, seed)
    candidates = search.read_instructions(instructions, evaluator)
    writer = optimizers.writer(optimizer, lambda: evaluator.session.endpoint(prompt_model))
    endpoints = [*evaluator.endpoints(), *filter(None, [writer])]
    leaderboard = Leaderboard(evaluator, parts)
    state = _TuningState(leaderboard)
    with evaluator.recorded() as details:
        if state.attempt(lambda: state.begin(endpoints)):
            with charged_to(leaderboard.budget):
                state.attempt(lambda: _search(leaderboard, candidates, optimizer, writer, seed))
            if state.stopped != "interrupt":
                state.attempt(state.confirm)
        result = state.result(optimizer if isinstance(optimizer, str) else "custom")
        details.update(stopped=result.stopped, report=str(result))
    return result


def _search(
    leaderboard: Leaderboard,
    instructions: Mapping[str, Sequence[str]],
    optimizer: optimizers.Optimizer,
    writer: Endpoint | None,
    seed: int,
) -> None:
    leaderboard.submit(leaderboard.original)
    search.try_instructions(leaderboard, instructions)
    if optimizer == optimizers.SEARCH:
        search.try_demos(leaderboard, seed)
    else:
        optimizers.optimize(leaderboard, optimizer, writer, seed)


class _TuningState:
    """The steps of tuning. `result` can be called after any of them is cut short."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        self.evaluator, self.leaderboard = leaderboard.evaluator, leaderboard
        self.stopped: str | None = None
        self._before: Predictions | None = None
        self._after: Predictions | None = None

    def attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except CutShort as cut:
            self.stopped = self.stopped or cut.reason
        except KeyboardInterrupt:
            self.stopped = "interrupt"
        except optimizers.OptimizerFailed as failure:  # what was found until then has been paid for
            notice(str(failure))
            self.evaluator.notes.append(str(failure))
            self.stopped = "optimizer"
        return not self.stopped

    def begin(self, endpoints: Sequence[Endpoint]) -> None:
        """Score the original, and keep back from the search what scoring the winner will take."""
        evaluator, cases = self.evaluator, self.leaderboard.split.held_out
        started = time.monotonic()
        evaluator.prepare(endpoints)
        self._before = evaluator.predict(evaluator.program, cases)
        if all(answer.error for answer in self._before.answers):
            raise Error(f"Every held-out row failed. The first: {self._before.answers[0].error}")
        cost, ledger = self._before.cost_of(len(cases)), evaluator.new_session().ledger
        needed = {unit: getattr(cost, unit) * _LAST_STEP for unit in UNITS}
        needed["calls"] = 2 * (cost.calls + len(evaluator.tasks))
        needed["seconds"] = max(
            _LAST_STEP * (time.monotonic() - started), ledger.left("seconds") / 5
        )
        for unit, kept in needed.items():
            if (left := ledger.left(unit)) < math.inf:
                setattr(self.leaderboard.budget, unit, left - min(kept, left / 2))

    def confirm(self) -> None:
        leaderboard = self.leaderboard
        if leaderboard.best != leaderboard.original:
            self._after = self.evaluator.predict(
                leaderboard.program(leaderboard.best), leaderboard.split.held_out
            )

    def result(self, optimizer: str) -> Tuning:
        leaderboard, scorer = self.leaderboard, self.evaluator.scorer
        original = leaderboard.original
        before, after = (scorer.score(p) if p else None for p in (self._before, self._after))
        lost = before and after and (after.value <= before.value or after.failed > before.failed)
        prompts = original if lost else leaderboard.best
        changes = [
            Change(name, _instruction(original[name]), _instruction(state), state["demos"])
            for name, state in prompts.items()
            if state != original[name]
        ]
        return Tuning(
            leaderboard.program(prompts),
            changes,
            before,
            after,
            scorer.gain(self._before, self._after) if self._before and self._after else None,
            optimizer,
            max(0, len(leaderboard.scores) - 1),
            self.stopped,
            self.evaluator.spent,
            self.evaluator.notes,
        )


def _instruction(state: Mapping[str, Any]) -> str:
    return str(state["instruction"] or state["written"]["instruction"])
