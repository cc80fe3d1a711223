"""`@rlmc.program`: a program as a DSPy module, with a predictor for each semantic operator."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dspy

from rlmc.api.building import call
from rlmc.api.parameters import stand_ins
from rlmc.api.running import arun, run
from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Outputs, Semantic, transform, walk
from rlmc.ir.tasks import Task, as_asked
from rlmc.lang.tasks import make_demos, state_parameters


class Program(dspy.Module):  # type: ignore[misc]
    """The predictors are never called. They hold the instructions and demos that get packed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        if not callable(function):
            raise Refused("@rlmc.program goes on a function from P to a query.")
        self.function = function
        self.operators: dict[str, Any] = {}
        self._written: dict[str, str] = {}
        """Each predictor's first instruction. While it has that one, the program's own is used."""

    def forward(self, P: Any, **params: Any) -> Any:
        return dspy.Prediction(value=run(self, P, params=params).value)

    async def aforward(self, P: Any, **params: Any) -> Any:
        return dspy.Prediction(value=(await arun(self, P, params=params)).value)

    def named_parameters(self) -> Any:
        # Not at decoration, when helpers further down the program's file do not exist yet.
        if not self.operators:
            with contextlib.suppress(Refused):  # a run, with real parameters, will say why
                self._add_predictors(call(self.function, stand_ins(self.function)))
        return super().named_parameters()

    def _add_predictors(self, outputs: Outputs) -> None:
        for node in walk(*outputs.values()):
            if isinstance(node, Semantic) and (name := node.task.name) not in self.operators:
                predictor = dspy.Predict(_signature(node.task))
                self._written[name] = predictor.signature.instructions
                self.operators[name] = predictor

    def _tuned(self, outputs: Outputs) -> Outputs:
        self._add_predictors(outputs)

        def tune(node: Node) -> Node:
            if not isinstance(node, Semantic):
                return node
            return replace(node, tasks=(self._tuned_task(node.task),))

        return transform(outputs, tune)

    def _tuned_task(self, task: Task) -> Task:
        predictor = self.operators[task.name]
        if (instruction := predictor.signature.instructions) != self._written[task.name]:
            task = replace(task, instruction=state_parameters(instruction, task.parameters))
        fields = {field_name(name): name for name in _fields(task)}
        demos: list[dict[str, Any]] = []
        for demo in predictor.demos:
            # An optimizer also hands out examples of the whole program, which lack these fields.
            with contextlib.suppress(Refused):
                demos += make_demos(task, [{fields[k]: demo[k] for k in fields if k in demo}])
        return replace(task, demos=(*task.demos, *demos), model=task.model or predictor.lm)


def program(function: Callable[..., Any]) -> Program:
    """Make a function from `P` to a query into a `dspy.Module`."""
    return Program(function)


def field_name(column: str) -> str:
    """A column's name in a signature."""
    name = re.sub(r"\W", "_", column).lstrip("_") or "value"
    return f"{name}_" if hasattr(dspy.Signature, name) else name


def _fields(task: Task) -> list[str]:
    return [*as_asked([task]).inputs, *(output.name for output in task.outputs)]


def _signature(task: Task) -> Any:
    fields = {field_name(name): (Any, dspy.InputField()) for name in as_asked([task]).inputs}
    for output in task.outputs:
        name = field_name(output.name)
        fields[f"new_{name}" if name in fields else name] = (output.type, dspy.OutputField())
    return dspy.make_signature(fields, task.instruction)
