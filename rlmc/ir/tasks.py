"""What a semantic operator asks of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import pydantic

from rlmc.ir.expressions import Expr
from rlmc.ir.quotes import asks_for_quotes
from rlmc.ir.subqueries import Subquery, Substitute, with_labels
from rlmc.ir.values import encode
from rlmc.phrases import headline

Shape = Literal["row", "pair", "group"]
"""What one answer is about."""

SHAPES: dict[str, Shape] = {
    **dict.fromkeys(("map", "filter", "rank", "prompt", "cluster"), "row"),
    **dict.fromkeys(("extract", "settle"), "row"),
    **dict.fromkeys(("join", "resolve", "choose"), "pair"),
    **dict.fromkeys(("reduce", "themes", "order"), "group"),
}
TYPED_KINDS = ("map", "reduce", "extract")
"""Those whose outputs the user names."""
OnError = Literal["fail", "null"]
REASONING = "reasoning"


@dataclass(frozen=True)
class Output:
    name: str
    type: Any

    @cached_property
    def adapter(self) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(self.type)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def validate(self, value: Any) -> Any:
        """Turn a JSON value into the output's type. Raises ValueError."""
        try:
            return self.adapter.validate_json(encode(value))
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"its validator raised {error!r}") from error


@dataclass(frozen=True)
class Cascade:
    """A cheap model, and how well the result must agree with the main one.

    Of precision and recall, one that is None must be perfect.
    """

    cheap: Any
    """None means a classifier that is trained during the run."""
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    confidence: float | None = None
    """None means the run's."""

    @property
    def targets(self) -> dict[str, float]:
        named = {"accuracy": self.accuracy, "precision": self.precision, "recall": self.recall}
        return {name: target for name, target in named.items() if target}


@dataclass(frozen=True)
class Task:
    kind: str
    """A key of SHAPES."""
    instruction: str
    """Plain text, as it is sent."""
    inputs: tuple[str, ...]
    """The columns that are sent."""
    outputs: tuple[Output, ...]
    name: str = ""
    """Names the operator in plans and failures, and names its predictor."""
    model: Any = None
    """A model or an alias. None means the run's model."""
    pack: int | None = None
    auto_pack: bool | None = None
    """Whether a check on a sample may lower `pack`. If both are None, the run decides."""
    demos: tuple[Mapping[str, Any], ...] = ()
    """Worked examples, each with a value for every input and output."""
    on_error: OnError = "fail"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The program's parameters that the instruction names."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Overrides the model's settings. A `rollout_id` is not sent, but keeps answers apart."""
    cascade: Cascade | None = None
    votes: int | None = None
    """The most times that a row is asked about, in different packs, to find a majority."""
    scored: bool = False
    """Each answer comes with its probability."""
    template: str = ""
    """The instruction as it was written, before any parameter's value went into it."""
    field_notes: tuple[tuple[str, str], ...] = ()
    """What a signature says of its fields. It ends the instruction, and a tuned one too."""
    reasons: bool = False
    """The model writes its reasoning before each answer, whether or not that is an output."""
    origin: tuple[str, ...] = ()
    """The operators that it serves, by the names that they have in the program."""
    parts: tuple["Task", ...] = ()
    """The tasks that it was fused from."""
    is_tuned: bool = False
    """An optimizer wrote its instruction."""
    is_derived: bool = False
    """rlmc made it on behalf of the operators in `origin`. It is neither tuned nor learnt from."""
    when: Expr | None = None
    """A map asks only about the rows for which this holds."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """Columns that are sent once a request, and so are not among `inputs`, with their values."""
    named: tuple[str, ...] = ()
    """If it has constants, those and the inputs, in the instruction's order."""

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """A released pickle lacks `constants`, for which the class itself has no default."""
        vars(self).update({"constants": {}, **state})

    @property
    def shape(self) -> Shape:
        return SHAPES[self.kind]

    @cached_property
    def has_quotes(self) -> bool:
        return any(asks_for_quotes(output.schema) for output in self.outputs)

    @property
    def columns(self) -> dict[str, Any]:
        """What an answer holds, with the types. A map that is voted on says how far votes agree."""
        types = {output.name: output.type for output in self.outputs}
        is_voted = self.votes and self.kind == "map"
        return types | dict.fromkeys(map(agreement_of, types), float) if is_voted else types

    def derived(self, **changes: Any) -> "Task":
        """Another question, asked on this task's behalf."""
        return replace(self, is_derived=True, **changes)

    def substituted(self, substitute: Substitute) -> "Task":
        """The same task with each subquery, among its constants and its labels, substituted."""
        kinds = [(each, with_labels(each.type, substitute)) for each in self.outputs]
        outputs = tuple(o if kind is o.type else replace(o, type=kind) for o, kind in kinds)
        constants = {
            name: substitute(value) if isinstance(value, Subquery) else value
            for name, value in self.constants.items()
        }
        return replace(self, outputs=outputs, constants=constants)

    def __str__(self) -> str:
        outputs = [output.name for output in self.outputs]
        outputs = outputs[::2] if self.kind == "extract" else outputs  # without their quotes
        adds_columns = self.kind in ("map", "extract")
        more = f" -> {' '.join(outputs)}" if adds_columns and outputs != [self.name] else ""
        more += ", reasoning" if self.reasons else ""
        if self.constants:
            more += f", {' '.join(self.constants)} sent once"
        if self.when:
            more += f", when {self.when}"
        if self.cascade:
            more += ", cascade" + "".join(f" {k}={v}" for k, v in self.cascade.targets.items())
        more += ", pack=auto" if self.auto_pack else ""
        more += f", votes={self.votes}" if self.votes else ""
        return f'{self.name}: "{headline(self.instruction, 36)}"{more}'


def agreement_of(output: str) -> str:
    return f"{output}_agreement"


def for_cheap_model(task: Task) -> Task:
    """What a cascade asks first."""
    assert task.cascade
    return task.derived(model=task.cascade.cheap, cascade=None, scored=True, reasons=False)


def choosing(task: Task) -> Task:
    """What a join asks to find the best partner: its number among a row's options, or 0."""
    demos = tuple({**demo, "best": int(demo["match"])} for demo in task.demos)
    return task.derived(kind="choose", outputs=(Output("best", int),), demos=demos)


def as_asked(tasks: Sequence[Task]) -> Task:
    """The one task that a node puts to its model."""
    first = tasks[0]
    if first.kind == "rank":
        question = "Each row holds two candidates, a and b. Which ranks higher by that criterion?"
        return replace(first, instruction=f"{first.instruction}\n\n{question}", inputs=("a", "b"))
    if len(tasks) == 1:
        return first
    # Fused tasks. A filter answers under its own name, since every filter's output is `keep`.
    parts = [(t, (Output(t.name, bool),) if t.kind == "filter" else t.outputs) for t in tasks]
    return replace(
        first,
        name="+".join(task.name for task in tasks),
        parts=tuple(replace(task, outputs=outputs) for task, outputs in parts),
        origin=tuple(name for task in tasks for name in task.origin),
        instruction="\n".join(
            f"{', '.join(output.name for output in outputs)}: {task.instruction}"
            for task, outputs in parts
        ),
        outputs=tuple(output for _, outputs in parts for output in outputs),
    )


def as_lists(task: Task) -> Task:
    """A ranking's task, asked about several rows at a time."""
    return task.derived(kind="order", outputs=(Output("order", list[int]),))


def combining(task: Task, keys: Mapping[str, Any] | None = None) -> Task:
    """A reduce's task above the leaves of its tree, whose rows lack their group's `keys`."""
    note = (
        "The input was too long for one request, so each row is the answer for one part of it, "
        "in order. Combine them into the answer for the whole."
    )
    for name, value in (keys or {}).items():
        note += f" Throughout the input, {name} is {encode(value)}."
    return task.derived(instruction=f"{task.instruction}\n\n{note}", demos=())


def verdicts_of(tasks: Sequence[Task]) -> list[str]:
    """The outputs of `as_asked(tasks)` that decide whether a row stays."""
    return [task.name if len(tasks) > 1 else "keep" for task in tasks if task.kind == "filter"]
