"""`rlmc.evaluate`: score a program on labelled rows, with one model and pack size or several."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from rlmc.api.running import ProgramLike
from rlmc.errors import Incomplete, Refused
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode
from rlmc.labels.targets import Target
from rlmc.lang.arguments import count_of
from rlmc.models.forms.rows import options_of
from rlmc.models.usage import Usage
from rlmc.planner.pack_sizes import sized
from rlmc.runtime.options import Options, lists_options
from rlmc.runtime.session import Session
from rlmc.tuning import reports
from rlmc.tuning.answering import Answer, CutShort, Predictions
from rlmc.tuning.evaluator import Evaluator
from rlmc.tuning.labelled import Columns
from rlmc.tuning.metrics import Metric, MetricScorer, Score

NO_ANSWER = "(failed)"


@dataclass(frozen=True)
class Mistake:
    row: int
    """Its place in the table, from 1."""
    inputs: Row
    output: str
    label: Any
    answer: Any
    error: str | None


@dataclass(frozen=True)
class Trial:
    model: str
    pack: int | None
    """None where each operator used its usual size."""
    score: Score
    confusion: Mapping[str, Mapping[str, Mapping[str, int]]]
    """For each output with a closed set of values: label, then answer, then how often."""
    mistakes: Sequence[Mistake]
    """The worst first: by score, then by how common the confusion is."""


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. Print it for a report.

    >>> table = [{"text": "Hi", "rude": False}, {"text": "Go away", "rude": True}]
    >>> manners = lambda P: P.rows().map_llm("Rude? {text}", rude=bool)
    >>> [trial] = rlmc.evaluate(manners, table, model=fake_model({"Rude": True})).trials
    >>> trial.mistakes[0].inputs
    {'text': 'Hi'}
    """

    trials: Sequence[Trial]
    """One for each model and pack size that was finished."""
    recommended: Mapping[str, int]
    """For each model, the largest pack up to which none scored below the smallest."""
    stopped: str | None
    """Why it was cut short, if it was."""
    usage: Usage
    notes: Sequence[str] = ()
    """Warnings about the table."""

    @property
    def score(self) -> Score:
        """The first trial's score."""
        if not self.trials:
            raise Incomplete(f"There is no score: {reports.stopped_by(self.stopped)}.")
        return self.trials[0].score

    def __repr__(self) -> str:
        return reports.evaluation(self)


@lists_options("eval")
def evaluate(
    program: ProgramLike,
    labelled: Any,
    *,
    labels: Columns = None,
    metric: Metric = None,
    compare: Sequence[Any] = (),
    packs: Sequence[int] = (),
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Evaluation:
    """Score `program` on a table whose columns hold its operators' inputs and right answers.

    Args:
        program: a function from `P` to a query, or an `@rlmc.program`.
        labelled: a table, as a list of dicts, a DataFrame or `load(...)`.
        labels: the column of labels, or one for each output, if it is not named after the output.
        metric: "accuracy", "f1", "overlap", or a function from a label and an answer to 0..1.
        compare: more models, or aliases, to try besides `model`.
        packs: pack sizes to try.
        params: values for the program's parameters.

    >>> table = [{"text": "Hi", "rude": False}, {"text": "Go away", "rude": True}]
    >>> manners = lambda P: P.rows().map_llm("Rude? {text}", rude=bool)
    >>> rlmc.evaluate(manners, table, model=fake_model({"Rude": True})).score.value
    0.5
    """
    if not isinstance(compare, list | tuple) or not isinstance(packs, list | tuple | range):
        raise Refused("compare is a list of models, and packs is a list of sizes.")
    if compare and not options.get("model"):
        first, *compare = compare
        options["model"] = Session(**options).endpoint(first).model
    evaluator = Evaluator("eval", program, labelled, labels, metric, params, options)
    if compare and all(task.model for task in evaluator.tasks):
        raise Refused("Each operator names its own model, so there is nothing to compare.")
    models, sizes = [None, *compare], _sizes(packs, len(evaluator.labelled.cases))
    endpoints = [evaluator.endpoints(model) for model in models]
    names = _distinct([" + ".join(dict.fromkeys(e.name for e in each)) for each in endpoints])
    trials, stopped = [], None
    with evaluator.recorded() as details:
        try:
            evaluator.prepare([endpoint for each in endpoints for endpoint in each])
            for model, name, used in zip(models, names, endpoints, strict=True):
                # The embedded model sees each row alone, whatever the size.
                for pack in [None] if all(e.embedded for e in used) else sizes or [None]:
                    change = partial(_packed, pack)
                    predictions = evaluator.predict(
                        evaluator.program, evaluator.labelled.cases, change, model
                    )
                    trials.append(_trial(name, pack, predictions, evaluator.scorer))
        except CutShort as cut:
            stopped = cut.reason
        except KeyboardInterrupt:
            stopped = "interrupt"
        result = Evaluation(trials, _recommended(trials), stopped, evaluator.spent, evaluator.notes)
        details.update(stopped=stopped, report=str(result))
    return result


def _sizes(packs: Sequence[int], rows: int) -> list[int | None]:
    sizes = sorted({count_of("A pack size", pack) for pack in packs})
    if sizes and sizes[-1] > rows:
        raise Refused(f"{rows:,} labelled rows cannot fill a pack of {sizes[-1]:,}, to test it.")
    return list(sizes)


def _packed(pack: int | None, task: Task) -> Task:
    """The cache would otherwise serve the answers from one size of pack to the next."""
    return task if pack is None else sized(task, pack)


def _distinct(names: list[str]) -> list[str]:
    return [n if names.count(n) == 1 else f"{n} ({at})" for at, n in enumerate(names, 1)]


def _recommended(trials: Sequence[Trial]) -> dict[str, int]:
    found = {}
    for model in dict.fromkeys(trial.model for trial in trials):
        first, *rest = [trial for trial in trials if trial.model == model]
        for trial in [first, *rest] if rest else []:
            if trial.score.value < first.score.value - 1e-9 or trial.pack is None:
                break
            found[model] = trial.pack
    return found


def _trial(model: str, pack: int | None, predictions: Predictions, scorer: MetricScorer) -> Trial:
    closed = [target for target in scorer.targets if options_of(target.output)]
    confusion = {target.name: _confusion(target, predictions.answers) for target in closed}
    return Trial(model, pack, scorer.score(predictions), confusion, _mistakes(predictions, scorer))


def _confusion(target: Target, answers: Sequence[Answer]) -> dict[str, dict[str, int]]:
    words = {encode(value): word for word, value in options_of(target.output).items()}
    pairs = Counter(
        (words[encode(label)], words.get(encode(answer.value(target)), NO_ANSWER))
        for answer in answers
        if (label := answer.case.labels.get(target.name)) is not None
    )
    seen = {word for pair in pairs for word in pair}
    columns = [word for word in [*words.values(), NO_ANSWER] if word in seen]
    labels = [word for word in columns if any(pairs[word, given] for given in columns)]
    return {label: {given: pairs[label, given] for given in columns} for label in labels}


def _mistakes(predictions: Predictions, scorer: MetricScorer) -> list[Mistake]:
    targets, scored = {target.name: target for target in scorer.targets}, []
    for answer in predictions.answers:
        for name, score in scorer.output_scores(answer).items():
            if score < 1:
                case, step = answer.case, answer.steps.get(targets[name].task.name)
                inputs, given = step[1] if step else case.row, answer.value(targets[name])
                error = None if step else answer.error
                mistake = Mistake(case.number, inputs, name, case.labels[name], given, error)
                scored.append((score, encode([name, mistake.label, given]), mistake))
    common = Counter(kind for _, kind, _ in scored)
    return [m for _, _, m in sorted(scored, key=lambda each: (each[0], -common[each[1]]))]
