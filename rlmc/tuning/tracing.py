"""Tell DSPy what each operator was asked and what it answered, as if each row had been a call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task, as_asked
from rlmc.models import dspy_internals as internals
from rlmc.models.forms.base import Parts, values_in
from rlmc.runtime.outcomes import Question
from rlmc.runtime.run import Run
from rlmc.tuning.predictor import Operator, input_fields, output_fields

Step = tuple[Task, Row, Row]
"""One operator's inputs and outputs for one row, by their names in its signature."""


def trace(steps: Sequence[Step], operators: Mapping[str, Operator]) -> None:
    internals.add_to_trace((operators[task.name], dict(i), o) for task, i, o in steps)


def steps_of(run: Run) -> Iterator[Step]:
    """The first rows of each operator, whether the model or the cache answered them."""
    for node in run.plan.semantic:
        for lane in run.lanes[node]:
            asked = lane.form.task
            tasks = [task for task in node.tasks if task.name in asked.origin]
            if asked.is_derived or not tasks:
                continue
            for parts, entry in lane.first:
                answer = entry.outcome if isinstance(entry, Question) else entry
                if isinstance(answer, dict):
                    for task, inputs, outputs in steps_in(tasks, parts, answer):
                        yield task, inputs | _constants(asked, task), outputs


def _constants(asked: Task, task: Task) -> Row:
    """The values that were sent once, by their names in the signature."""
    fields = input_fields(replace(task, inputs=task.named or task.inputs))
    return {fields[name]: value for name, value in asked.constants.items() if name in fields}


def steps_in(tasks: Sequence[Task], parts: Parts, answer: Row) -> Iterator[Step]:
    """Fused tasks share an item and its answer, in which a filter goes by its own name."""
    for task in tasks:
        own = {"keep": answer[task.name]} if task.kind == "filter" and len(tasks) > 1 else answer
        values = values_in(as_asked([task]), parts)
        inputs = {field: values[name] for name, field in input_fields(task).items()}
        outputs = {field: as_words(own[name]) for name, field in output_fields(task).items()}
        yield task, inputs, outputs
