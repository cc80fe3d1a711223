"""One answer for each row: a numbered line if the answer is short, or else JSON."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row
from rlmc.ir.tasks import REASONING, Output, Task
from rlmc.ir.values import as_text, encode, jsonable
from rlmc.models import replies, schemas
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply
from rlmc.models.forms.base import Item
from rlmc.models.forms.chat import ChatForm, lines
from rlmc.models.replies import Reading
from rlmc.tokens import count_tokens

ID_TOKENS = 2  # the id and the end of the line
YES_NO = {"yes": True, "no": False}


class _Reasoning(Output):
    """A field of the reply that no column keeps."""


def options_of(output: Output) -> dict[str, Any]:
    """A closed set's values, by how they are spelt in a reply."""
    schema = schemas.inline(output.schema)
    if schema.get("type") == "boolean" and not schemas.labels(schema):
        return YES_NO
    return {str(value): value for value in schemas.labels(schema)}


def is_number(output: Output) -> bool:
    return schemas.inline(output.schema).get("type") in ("integer", "number")


def fits_a_line(task: Task) -> bool:
    if len(task.outputs) > 1 or task.reasons:
        return False
    options = options_of(task.outputs[0])
    distinct = len(options) >= len(schemas.labels(schemas.inline(task.outputs[0].schema)))
    tidy = all(word and word.isprintable() and word == word.strip() for word in options)
    return distinct and tidy if options else is_number(task.outputs[0])


def wire_outputs(task: Task) -> list[Output]:
    """A model writes fields in order, so reasoning comes first. It need not be an output."""
    if not task.reasons:
        return list(task.outputs)
    own = {output.name: output for output in task.outputs}
    return list(({REASONING: _Reasoning(REASONING, str)} | own).values())


def reasoning_rule(task: Task) -> str:
    rule = f'\nIn "{REASONING}", think the question through step by step, before you answer it.'
    return rule if task.reasons else ""


def row_layout(task: Task) -> str:
    """Name a lone input only if the instruction does, since every word is paid for."""
    named = len(task.inputs) == 1 and f"{{{task.inputs[0]}}}" in task.instruction
    row = f"a row's {task.inputs[0]}" if named and task.kind != "prompt" else "a row"
    return f"Each line is an id and {row} as JSON."


class LineForm(ChatForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        [self._output] = task.outputs
        self._schema = schemas.inline(self._output.schema)
        self._options = options_of(self._output)
        self._accepted = self._options
        if self._options is YES_NO:
            self._accepted = {**YES_NO, "true": True, "false": False}

    def rules(self) -> str:
        if self._options is YES_NO:
            answer = "yes or no"
        elif self._options:
            answer = f"one of: {' | '.join(self._options)}"
        else:
            answer = f"{'an' if self._schema['type'] == 'integer' else 'a'} {self._schema['type']}"
        # The name may be all that says what is wanted, as in `stars=int`.
        name = f'the value of "{self._output.name}", which is ' if self.task.kind == "map" else ""
        return (
            f"{row_layout(self.task)} Judge each row alone. Reply with only a line for each "
            f"row: its id, a space, then {name}{answer}{schemas.notes(self._schema)}"
        )

    @cached_property
    def _answer_sizes(self) -> tuple[float, int]:
        longest = max((count_tokens(f" {word}") for word in self._options), default=6)
        return ID_TOKENS + schemas.likely_tokens(self._schema), ID_TOKENS + 2 + 2 * longest

    def likely_output(self, pack: Sequence[Item]) -> float:
        return len(pack) * self._answer_sizes[0] - 1

    def ample_output(self, pack: Sequence[Item]) -> float:
        return len(pack) * self._answer_sizes[1]

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        return replies.numbered(reply, len(pack), cache(self._answer))  # labels repeat

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        words = {encode(value): word for word, value in (YES_NO | self._options).items()}
        values = [answer[self._output.name] for answer in answers]
        return lines([words.get(encode(value)) or as_text(value) for value in values])

    def _answer(self, text: str) -> Row:
        value = replies.choice(text, self._accepted) if self._options else replies.number(text)
        return {self._output.name: value}


class JsonForm(ChatForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        spare = "id_"
        while any(output.name == spare for output in task.outputs):
            spare += "_"
        self._fields = {spare if out.name == "id" else out.name: out for out in wire_outputs(task)}
        row = schemas.object_schema({"id": Output("id", int), **self._fields})
        shared = {"$defs": row.pop("$defs")} if "$defs" in row else {}
        rows = {"type": "array", "items": row}
        whole = {"type": "object", "properties": {"rows": rows}, **shared}
        self.schema = schemas.plain(whole)
        self._whole = schemas.inline(whole)
        self._row = self._whole["properties"]["rows"]["items"]
        self.open_ended = schemas.is_open_ended(self._row)

    def rules(self) -> str:
        return (
            f"{row_layout(self.task)} Answer each row alone. Reply with only compact JSON "
            f"that has an entry for each id, in this shape: {schemas.sketch(self._whole)}"
            f"{reasoning_rule(self.task)}"
        )

    @cached_property
    def _answer_size(self) -> float:
        return schemas.likely_tokens(self._row)

    def likely_output(self, pack: Sequence[Item]) -> float:
        return 4 + len(pack) * (self._answer_size - 1)

    def ample_output(self, pack: Sequence[Item]) -> float:
        echo = min(self.body_tokens(pack), 1024 * len(pack)) if self.open_ended else 0
        return 2.5 * len(pack) * self._answer_size + echo

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        entries = replies.json_rows(reply.text)
        if len(pack) == 1:
            entries = [{"id": 1, **entry} for entry in entries or _lone_object(reply)]
        numbered = [(int(e["id"]), e) for e in entries if _is_id(e.get("id"))]
        return replies.by_id(numbered, len(pack), self._answer, reply.cut_off)

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        rows = [
            {"id": number, **entry_for(row, self._fields)} for number, row in enumerate(answers, 1)
        ]
        return encode({"rows": rows})

    def _answer(self, entry: Row) -> Row:
        return answer_from(entry, self._fields)


def answer_from(entry: Row, fields: Mapping[str, Output]) -> Row:
    """The outputs in a JSON object of a reply."""
    if missing := [name for name in fields if name not in entry]:
        raise ValueError(f"it lacks {', '.join(map(encode, missing))}")
    return {output.name: schemas.convert(entry[name], output) for name, output in fields.items()}


def entry_for(answer: Mapping[str, Any], fields: Mapping[str, Output]) -> Row:
    """The inverse of `answer_from`. An example that gives no reasoning still shows its place."""
    if isinstance(fields.get(REASONING), _Reasoning):
        answer = {REASONING: "(left out of this example)", **answer}
    return {
        name: schemas.convert(jsonable(as_words(answer[output.name])), output, to_wire=True)
        for name, output in fields.items()
        if output.name in answer
    }


def _is_id(value: Any) -> bool:
    text = str(value)
    return text.isascii() and text.isdigit() and len(text) < 10


def _lone_object(reply: Reply) -> list[Row]:
    try:
        return [replies.json_object(reply.text)]
    except ValueError:
        return []
