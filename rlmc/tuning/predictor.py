"""A semantic operator as a DSPy predictor: what an optimizer reads, changes and saves."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import dspy

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.types import type_name
from rlmc.ir.values import jsonable
from rlmc.lang.tasks import make_demos, restate

VERSION = 1


class Operator(dspy.Predict):  # type: ignore[misc]
    """It is never called. It holds the instruction and demos that go into packed requests."""

    demos: list[Any]
    signature: Any

    def __init__(self, task: Task) -> None:
        inputs, outputs = input_fields(task), output_fields(task)
        meanings = dict(task.field_notes)
        fields = {
            field: (Any, dspy.InputField(**{"desc": meanings[name]} if name in meanings else {}))
            for name, field in inputs.items()
        }
        for output in task.outputs:
            # GEPA tells predictors apart by signature, so each one's has its name in it.
            about = dspy.OutputField(desc=f"the answer of the {task.kind} step {task.name}")
            fields[outputs[output.name]] = (output.type, about)
        super().__init__(dspy.make_signature(fields, task.instruction))
        self.name = task.name
        self.written = {
            "kind": task.kind,
            "instruction": self.signature.instructions,
            "inputs": list(task.inputs),
            "outputs": {output.name: type_name(output.type) for output in task.outputs},
        }
        """The operator as the program has it. Saved prompts fit only while this is the same."""
        self._template = task.template

    @property
    def instruction(self) -> str | None:
        """None until it is tuned."""
        text: str = self.signature.instructions
        return None if text == self.written["instruction"] else text

    @property
    def examples(self) -> list[Row]:
        """The demos that fit. Optimizers also hand out examples of the whole program."""
        fields = list(self.signature.fields)
        fitting = [demo for demo in self.demos if all(field in demo for field in fields)]
        return [jsonable({field: demo[field] for field in fields}) for demo in fitting]

    def apply(self, task: Task) -> Task:
        """The task with whatever an optimizer has changed."""
        if task.template != self._template and (self.instruction is not None or self.examples):
            raise Refused(
                f"{self.name} was tuned as {self._template!r:.100}, but these parameters make it "
                f"{task.template!r:.100}. Name a parameter in braces, not in an f-string, and "
                "tell operators that come and go apart with using(name=...)."
            )
        if self.instruction is not None:
            notes = task.field_notes
            lost = {name: text for name, text in notes if f"{name}: {text}" not in self.instruction}
            text = restate(self.instruction, lost, task.parameters)
            task = replace(task, instruction=text, is_tuned=True)
        fields, demos = input_fields(task) | output_fields(task), list(task.demos)
        for example in self.examples if takes_demos(task) else ():
            try:
                demos += make_demos(
                    task, [{n: example[f] for n, f in fields.items() if f in example}]
                )
            except Refused as refusal:
                raise Refused(f"A tuned demo does not suit {self.name}. {refusal}") from None
        sampling = {**task.sampling, **self.config}
        return replace(task, demos=tuple(demos), sampling=sampling, model=task.model or self.lm)

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """No model goes into the file: which one answers is chosen when the program runs."""
        tuned = {"instruction": self.instruction, "demos": self.examples}
        return {"version": VERSION, "written": self.written, **tuned}

    def load_state(self, state: Any, *, allow_unsafe_lm_state: bool = False) -> Self:
        check_state(self.name, state)
        if is_tuned(state) and (changes := self.changes_since(state)):
            raise Refused(f"{self.name} has another {changes} than when it was tuned. Tune again.")
        self.rewrite(state["instruction"] or self.written["instruction"])
        self.demos = list(state["demos"])
        return self

    def rewrite(self, instruction: Any) -> None:
        self.signature = self.signature.with_instructions(instruction)

    def changes_since(self, state: Mapping[str, Any]) -> str:
        nouns = {"inputs": "input", "outputs": "output"}
        changed = [key for key, now in self.written.items() if state["written"].get(key) != now]
        return " and ".join(nouns.get(key, key) for key in changed)

    def flaw_in(self, demos: list[Row]) -> str | None:
        """A file may have been edited by hand, and a demo must not drop out unnoticed."""
        for demo in demos:
            if missing := [field for field in self.signature.fields if field not in demo]:
                return f"without {missing[0]!r}"
        return None


def is_tuned(state: Mapping[str, Any]) -> bool:
    return bool(state["instruction"] or state["demos"])


def check_state(name: str, state: Any) -> None:
    given = state if isinstance(state, dict) else {}
    if isinstance(version := given.get("version"), int) and version > VERSION:
        raise Refused(
            f"The prompts for {name} are in format {version}, and this rlmc reads up to "
            f"{VERSION}. Upgrade rlmc."
        )
    shapes: dict[str, Any] = {"version": int, "written": dict, "instruction": str | None}
    for key, kind in {**shapes, "demos": list}.items():
        if key not in given or not isinstance(given[key], kind):
            raise Refused(f"The saved prompts for {name} have no valid {key!r}.")
    for demo in given["demos"]:
        if not isinstance(demo, dict):
            raise Refused(f"A saved demo for {name} is not an object: {json.dumps(demo):.100}")


def takes_demos(task: Task) -> bool:
    """A demo has one value for each name, so it cannot show an output that replaces its input."""
    return not output_fields(task).keys() & input_fields(task).keys()


def input_fields(task: Task) -> dict[str, str]:
    """Each input's name in the signature."""
    return _fields(task)[0]


def output_fields(task: Task) -> dict[str, str]:
    return _fields(task)[1]


def _fields(task: Task) -> tuple[dict[str, str], dict[str, str]]:
    taken = {"augmented"}  # optimizers mark their demos with this

    def field(column: str) -> str:
        name = re.sub(r"\W", "_", column).lstrip("_") or "value"
        while name in taken or hasattr(dspy.Signature, name):
            name += "_"
        taken.add(name)
        return name

    inputs = {name: field(name) for name in as_asked([task]).inputs}
    return inputs, {output.name: field(output.name) for output in task.outputs}
