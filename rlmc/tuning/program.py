"""`@rlmc.program`: a program as a DSPy module, with a predictor for each semantic operator."""

import asyncio
import contextlib
import inspect
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

import dspy

from rlmc.api.building import call
from rlmc.api.parameters import stand_ins
from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result
from rlmc.api.running import ProgramLike, prepare
from rlmc.api.waiting import await_
from rlmc.display import as_html
from rlmc.errors import Refused
from rlmc.ir.nodes import Node, Outputs, Semantic, transform, walk
from rlmc.notices import notice
from rlmc.runtime.notices import ShownNotices
from rlmc.runtime.options import Options
from rlmc.runtime.session import Session
from rlmc.tuning import tuned
from rlmc.tuning.predictor import Operator
from rlmc.tuning.tracing import steps_of, trace

# An optimizer learns from traces of pairs, as the predictor has them.
_TRACEABLE: Options = {"disable": ["rank_by_lists"]}


class Program(dspy.Module):  # type: ignore[misc]
    """Runs a query over `P`. Each predictor is one step, which is applied to every row.

    `@rlmc.program` makes one. Calling it gives a `dspy.Prediction` with the answer as `value`.

    >>> count = rlmc.program(lambda P: P.lines().count())
    >>> count(P=["a", "b"]).value
    2
    """

    def __init__(self, function: ProgramLike) -> None:
        super().__init__()
        if not callable(function):
            raise Refused("@rlmc.program goes on a function from P to a query.")
        self.function = function
        self.operators: dict[str, Operator] = {}
        self._waiting: tuned.States = {}
        """Loaded prompts for operators that only some values of the parameters bring about."""
        self._said = ShownNotices()

    def forward(self, P: Any, **params: Any) -> Any:
        prepared = prepare(self, P, params, _TRACEABLE)
        return self._prediction(prepared, prepared.wait())

    async def aforward(self, P: Any, **params: Any) -> Any:
        prepared = await asyncio.to_thread(prepare, self, P, params, Session(**_TRACEABLE))
        return self._prediction(prepared, await await_(prepared.session, prepared.execute))

    def named_parameters(self) -> Any:
        self._discover()
        return super().named_parameters()

    def save(self, path: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Write the tuned instructions and demos to a .json file.

        >>> rlmc.program(lambda P: P.lines().filter_llm("Rude? {text}")).save("rude.json")
        """
        if Path(path).suffix.lower() != ".json":
            super().save(path, *args, **options)
            return
        self._discover()
        tuned.write(Path(path), self.operators)

    def load(self, path: str | os.PathLike[str], *args: Any, **options: Any) -> None:
        """Take saved prompts, or refuse them all if a tuned operator has changed since.

        >>> rude = rlmc.program(lambda P: P.lines().filter_llm("Rude? {text}"))
        >>> rude.save("rude.json")
        >>> rude.load("rude.json")
        """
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
                notice(f"{path} has no prompts for {name}.")
        self._waiting = waiting

    _repr_html_ = as_html

    def _prediction(self, prepared: PreparedQuery, result: Result) -> Any:
        trace(list(steps_of(prepared.run)), self.operators)
        return dspy.Prediction(value=result.value)

    def _discover(self) -> None:
        # Not at decoration, when helpers further down the program's file do not exist yet.
        if not self.operators:
            with contextlib.suppress(Refused):  # a run, with real parameters, will say why
                self._add_operators(call(self.function, stand_ins(self.function)))

    def _add_operators(self, outputs: Outputs) -> None:
        found = {}
        for node in walk(*outputs.values()):
            if _is_tunable(node) and (name := node.task.name) not in self.operators:
                found[name] = Operator(node.task)
                if name in self._waiting:
                    found[name].load_state(self._waiting[name])
        for name, operator in found.items():
            self.operators.setdefault(name, operator)  # another thread may have been first

    def _tuned(self, outputs: Outputs) -> Outputs:
        self._discover()
        self._add_operators(outputs)

        def tune(node: Node) -> Node:
            if not _is_tunable(node):
                return node
            return replace(node, tasks=(self.operators[node.task.name].apply(node.task),))

        return transform(outputs, tune)


def _is_tunable(node: Node) -> TypeGuard[Semantic]:
    """A task that a rule or a lowering introduced has no predictor."""
    return isinstance(node, Semantic) and not node.task.is_derived


def program(function: ProgramLike) -> Program:
    """Make a function from `P` to a query into a `dspy.Module`, which optimizers can tune.

    Args:
        function: takes `P`, and then any parameters.

    >>> @rlmc.program
    ... def first(P: rlmc.Input, n: int = 1):
    ...     return P.lines().limit(n).select("text")
    >>> rlmc.run(first, ["a", "b", "c"], params={"n": 2}).value
    [{'text': 'a'}, {'text': 'b'}]
    """
    return Program(function)
