"""The module, examples and metric that a DSPy optimizer is given."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import dspy

from rlmc.ir.values import encode
from rlmc.tuning.answering import Answer
from rlmc.tuning.labelled import LabelledRow
from rlmc.tuning.leaderboard import Leaderboard, prompts_of
from rlmc.tuning.predictor import input_fields, output_fields
from rlmc.tuning.tracing import trace

_ROW = "table_row"


class TunableModule(dspy.Module):  # type: ignore[misc]
    """Applies each of its operators to one row of a table, and returns their answers."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        super().__init__()
        operators = leaderboard.program(leaderboard.best).operators
        self.operators = {name: operators[name] for name in leaderboard.best}
        self.leaderboard = leaderboard
        self.set_lm(None)  # the run's options choose the models

    def forward(self, **inputs: Any) -> Any:
        case = self.leaderboard.case(inputs[_ROW])
        answer = self.leaderboard.answer(prompts_of(self.operators), case, self._sampling())
        trace(list(answer.steps.values()), self.operators)
        scorer = self.leaderboard.evaluator.scorer
        answers = {target.name: answer.value(target) for target in scorer.targets}
        prediction = dspy.Prediction(answers=answers)
        prediction._scored = scorer.row_score(answer), _feedback(self.leaderboard, answer)
        return prediction

    def _sampling(self) -> dict[str, Any]:
        """An optimizer asks for another sample by way of a copy of its own model."""
        lm = next(iter(self.operators.values())).lm or dspy.settings.lm
        settings = getattr(lm, "kwargs", {})
        if (rollout := settings.get("rollout_id")) is None:
            return {}
        return {"rollout_id": rollout, "temperature": settings.get("temperature")}


def metric(gold: Any, prediction: Any, *_: Any, **__: Any) -> float:
    return float(prediction._scored[0]) if prediction is not None else 0.0


def metric_with_feedback(gold: Any, prediction: Any, *_: Any, **__: Any) -> Any:
    score, feedback = prediction._scored
    return dspy.Prediction(score=score, feedback=feedback)


def examples(leaderboard: Leaderboard, cases: Sequence[LabelledRow]) -> list[Any]:
    """Their fields are the operators' own, so that a labelled row can serve as a demo."""
    tasks = leaderboard.evaluator.by_name.values()
    inputs = {column: field for task in tasks for column, field in input_fields(task).items()}
    uses = Counter(field for task in tasks for field in output_fields(task).values())
    outputs = {}
    for target in leaderboard.evaluator.labelled.targets:
        # Under a name that two operators share, one's label would become the other's demo.
        if uses[field := output_fields(target.task)[target.output.name]] == 1:
            outputs[target.name] = field
    found = []
    for case in cases:
        given = {field: case.row[name] for name, field in inputs.items() if name in case.row}
        labels = {
            field: case.labels[name] for name, field in outputs.items() if name in case.labels
        }
        example = dspy.Example(**{**labels, **given, _ROW: case.number})
        found.append(example.with_inputs(*given, _ROW))
    return found


def _feedback(leaderboard: Leaderboard, answer: Answer) -> str:
    scorer, lines = leaderboard.evaluator.scorer, []
    scores = scorer.output_scores(answer)
    for target in (target for target in scorer.targets if target.name in scores):
        label, given = encode(answer.case.labels[target.name]), encode(answer.value(target))
        if scores[target.name] == 1:
            lines.append(f"{target.name} is right: {given}.")
        elif target.task.name in answer.steps:
            lines.append(f"{target.name} is wrong: the answer was {given}, and should be {label}.")
        else:
            lines.append(f"{target.name} should be {label}, but the row failed: {answer.error}")
    return "\n".join(lines)
