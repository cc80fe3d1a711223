"""`@rlmc.program`: a program as a DSPy module, with a predictor for each semantic operator."""

import asyncio
import contextlib
import inspect
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import dspy

from rlmc.api.building import call
from rlmc.api.job import Job
from rlmc.api.parameters import stand_ins
from rlmc.api.result import Result
from rlmc.api.running import admitted
from rlmc.api.waiting import await_, wait
from rlmc.display import as_html
from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Outputs, Semantic, transform, walk
from rlmc.runtime.notices import Said
from rlmc.runtime.session import Session
from rlmc.tuning import tuned
from rlmc.tuning.predictor import Operator
from rlmc.tuning.tracing import steps_of, trace


class Program(dspy.Module):  # type: ignore[misc]
    """Runs a query over `P`. Each predictor is one step, which is applied to every row."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        if not callable(function):
            raise Refused("@rlmc.program goes on a function from P to a query.")
        self.function = function
        self.operators: dict[str, Operator] = {}
        self._waiting: tuned.States = {}
        """Loaded prompts for operators that only some values of the parameters bring about."""
        self._said = Said()

    def forward(self, P: Any, **params: Any) -> Any:
        job = admitted(self, P, params, Session())
        return self._prediction(job, wait(job.session, job.execute))

    async def aforward(self, P: Any, **params: Any) -> Any:
        job = await asyncio.to_thread(admitted, self, P, params, Session())
        return self._prediction(job, await await_(job.session, job.execute))

    def named_parameters(self) -> Any:
        self._discover()
        return super().named_parameters()

    def save(self, path: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Write the tuned instructions and demos to a .json file."""
        if Path(path).suffix.lower() != ".json":
            super().save(path, *args, **options)
            return
        self._discover()
        tuned.write(Path(path), self.operators)

    def load(self, path: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Take saved prompts, or refuse them all if a tuned operator has changed since."""
        if Path(path).suffix == ".pkl":
            super().load(path, *args, **options)
            return
        states = tuned.read(Path(path))
        self._discover()
        varies = len(inspect.signature(self.function).parameters) > 1
        if not self.operators and not varies:
            call(self.function, {})  # if the program is at fault, say so
        absent = {name: state for name, state in states.items() if name not in self.operators}
        # With no operator in common, the file is another program's.
        waiting = absent if varies and (not self.operators or len(absent) < len(states)) else {}
        due = {name: state for name, state in states.items() if name not in waiting}
        if found := tuned.mismatches(due, self.operators):
            raise Refused(
                f"The program has changed since {path} was tuned: {'; '.join(found)}. Tune it "
                "again, or take those operators out of the file."
            )
        for name, operator in self.operators.items():
            if name in states:
                operator.load_state(states[name])
            else:
                logging.getLogger("rlmc").warning(f"{path} has no prompts for {name}.")
        self._waiting = waiting

    _repr_html_ = as_html

    def _prediction(self, job: Job, result: Result) -> Any:
        trace(list(steps_of(job.run)), self.operators)
        return dspy.Prediction(value=result.value)

    def _discover(self) -> None:
        # Not at decoration, when helpers further down the program's file do not exist yet.
        if not self.operators:
            with contextlib.suppress(Refused):  # a run, with real parameters, will say why
                self._add_operators(call(self.function, stand_ins(self.function)))

    def _add_operators(self, outputs: Outputs) -> None:
        found = {}
        for node in walk(*outputs.values()):
            if isinstance(node, Semantic) and (name := node.task.name) not in self.operators:
                found[name] = Operator(node.task)
                if name in self._waiting:
                    found[name].load_state(self._waiting[name])
        for name, operator in found.items():
            self.operators.setdefault(name, operator)  # another thread may have been first

    def _tuned(self, outputs: Outputs) -> Outputs:
        self._discover()
        self._add_operators(outputs)

        def tune(node: Node) -> Node:
            if not isinstance(node, Semantic):
                return node
            return replace(node, tasks=(self.operators[node.task.name].apply(node.task),))

        return transform(outputs, tune)


def program(function: Callable[..., Any]) -> Program:
    """Make a function from `P` to a query into a `dspy.Module`."""
    return Program(function)
