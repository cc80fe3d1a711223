"""The plain prompts in which the embedded model is asked everything."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Output, Task
from rlmc.ir.types import type_name
from rlmc.ir.values import encode
from rlmc.models import replies, schemas
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Prompt, Reply, Request
from rlmc.models.forms.base import Complaints, Form, Item, Packed, Parts, sides
from rlmc.models.forms.rows import is_number, options_of
from rlmc.models.pictures import pictures_in
from rlmc.models.replies import Reading
from rlmc.tokens import count_tokens

_BATCH = 16
_MOST_STEPS = 20  # a bounded whole number with more values than this is written, not chosen
_NO_EXTRACTS = (
    "cannot run extract_llm, since it cannot write JSON or say that a text has no answer. Name a "
    "larger model."
)
_NO_THEMES = (
    "can choose among labels, but it cannot name themes. Name a larger model for cluster_llm, or "
    "give map_llm the themes as Labels([...])."
)
_UNABLE = {
    "choose": "judges one pair at a time, so it cannot choose the best. Name a larger model, or "
    "leave out best=True.",
    **dict.fromkeys(("extract", "settle"), _NO_EXTRACTS),
    **dict.fromkeys(("cluster", "themes"), _NO_THEMES),
}


class EmbeddedForm(Form):
    """A pack is only a batch: the model sees each item alone, once for each output."""

    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        if reason := _UNABLE.get(task.kind):
            raise Refused(f"{endpoint.name} {reason}")
        if task.reasons:
            raise Refused(f"{endpoint.name} cannot reason. Name a larger model for {task.name}.")
        self.rows = 1 if task.shape == "group" else _BATCH
        self._options = [_options(output, endpoint) for output in task.outputs]
        self._writes = not all(self._options)
        if self._writes:
            self.caveat = (
                f"{endpoint.name} is good only for choosing among labels. When it writes, as for "
                f"{task.name}, it often invents things. Name a larger model for that."
            )

    @property
    def room(self) -> int:
        """Its vocabulary is a sixth the size of the one that we count in, so texts run longer."""
        around = count_tokens(self._prompt((), 0).text)
        return int(self.endpoint.context * 0.75) - around + self._limit

    def likely_output(self, pack: Sequence[Item]) -> float:
        return len(pack) * sum(1 if options else 20 for options in self._options)

    def ample_output(self, pack: Sequence[Item]) -> float:
        return self._limit

    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]:
        return (list(items[at : at + self.rows]) for at in range(0, len(items), self.rows))

    def request(self, pack: Sequence[Item], complaints: Complaints | None = None) -> Request:
        outputs = range(len(self._options))
        pictures_in((part for item in pack for part in item.parts), self.endpoint)  # it refuses
        prompts = tuple(self._prompt(item.parts, output) for item in pack for output in outputs)
        tokens = sum(count_tokens(prompt.text) for prompt in prompts)
        return Request(tokens, self._limit, prompts=prompts)

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        answers: Reading[Row] = {}
        outputs, width = self.task.outputs, len(self._options)
        for position in range(len(pack)):
            texts = reply.answers[position * width : (position + 1) * width]
            with suppress(ValueError):
                answers[position] = {
                    output.name: _value(output, options, text)
                    for output, options, text in zip(outputs, self._options, texts, strict=True)
                }
        return answers

    @property
    def _limit(self) -> int:
        return self.endpoint.most_output if self._writes else 1

    def _prompt(self, parts: Parts, index: int) -> Prompt:
        name, options = self.task.outputs[index].name, self._options[index]
        words = {encode(value): word for word, value in options.items()}
        shown = []
        for demo in self.task.demos:
            answer = words.get(encode(demo[name]), demo[name])
            shown.append(f"{self._question(self.parts(demo), index)}\n{answer}")
        return Prompt("\n\n".join([*shown, self._question(parts, index)]), tuple(options))

    def _question(self, parts: Parts, index: int) -> str:
        """The text, the question, then the options: the order that FLAN was trained on."""
        task, output = self.task, self.task.outputs[index]
        values = {name: _prose(v) for name, v in task.constants.items()} | self._values(parts)
        names = [*task.inputs, *task.constants]
        slots = re.compile("|".join(re.escape(f"{{{name}}}") for name in names))
        inline = {slot[1:-1] for slot in slots.findall(task.instruction)} & values.keys()
        if task.shape == "group":
            inline = set()
        question = slots.sub(
            lambda slot: f'"{values[name]}"' if (name := slot[0][1:-1]) in inline else "the text",
            task.instruction,
        )
        rest = {name: value for name, value in values.items() if name not in inline}
        texts = rest.values() if len(values) == 1 else (f"{k}: {v}" for k, v in rest.items())
        if len(task.outputs) > 1:
            question += f"\nWhat is the {output.name.replace('_', ' ')}?"
        if meaning := schemas.inline(output.schema).get("description"):
            question += f"\n{meaning}"
        if options := self._options[index]:
            question += "\nOPTIONS:" + "".join(f"\n- {word}" for word in options)
        return "\n\n".join(filter(None, ["\n".join(texts), question]))

    def _values(self, parts: Parts) -> dict[str, str]:
        task, rows = self.task, [json.loads(part) for part in parts]
        if task.shape == "group" or not parts:
            return {"": "\n".join(map(_prose, rows))}
        groups = sides(task) if len(parts) == 2 else [list(task.inputs)]
        values: dict[str, str] = {}
        for names, row in zip(groups, rows, strict=True):
            # In an estimate, one text stands for a row whose values are still to come.
            cells = row.values() if len(names) > 1 and isinstance(row, dict) else [row]
            values.update(zip(names, map(_prose, cells), strict=False))
        return values


def _prose(value: Any) -> str:
    """The model's vocabulary has no braces."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_prose(part)}" for name, part in value.items())
    return ", ".join(map(_prose, value)) if isinstance(value, list) else str(value)


def _options(output: Output, endpoint: Endpoint) -> dict[str, Any]:
    """What the model chooses from. Empty if it has to write the answer."""
    schema = schemas.inline(output.schema)
    if options := options_of(output):
        return options
    least, most = schema.get("minimum"), schema.get("maximum")
    if schema.get("type") == "integer" and None not in (least, most):
        steps = range(int(schema["minimum"]), int(schema["maximum"]) + 1)
        return {str(step): step for step in steps} if len(steps) <= _MOST_STEPS else {}
    if schema.get("type") == "string" or is_number(output):
        return {}
    raise Refused(
        f"{endpoint.name} can choose a label, say yes or no, or write a number or a short text, "
        f"but it cannot write {output.name}={type_name(output.type)}. Name a larger model."
    )


def _value(output: Output, options: Mapping[str, Any], text: str | None) -> Any:
    if not text:
        raise ValueError("no answer")
    return options[text] if options else replies.number(text) if is_number(output) else text
