"""One answer from all the rows of a request."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode
from rlmc.models import replies, schemas
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Message, Reply
from rlmc.models.forms.base import Complaints, Item, Packed
from rlmc.models.forms.chat import ChatForm, lines
from rlmc.models.forms.rows import answer_from, entry_for, reasoning_rule, row_layout, wire_outputs
from rlmc.models.replies import Reading

_LIKELY_TEXT, _AMPLE_TEXT = 200, 1024


class ReduceForm(ChatForm):
    packs_demos = False

    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        self._fields = {output.name: output for output in wire_outputs(task)}
        whole = schemas.object_schema(self._fields)
        self._whole = schemas.inline(whole)
        is_text = len(self._fields) == 1 and not task.reasons and task.outputs[0].type is str
        self.schema = None if is_text else schemas.plain(whole)
        self.open_ended = schemas.is_open_ended(self._whole)

    def rules(self) -> str:
        shape = schemas.sketch(self._whole)
        reply = f"compact JSON in this shape: {shape}" if self.schema else "the answer."
        reply += reasoning_rule(self.task)
        return f"{row_layout(self.task)} Give one answer for them all. Reply with only {reply}"

    def subject(self, name: str) -> str:
        return f"the rows' {name}"

    def row_id(self, pack: Sequence[Item], position: int) -> str:
        return "these rows"

    def body(self, pack: Sequence[Item]) -> str:
        return lines(pack[0].parts)

    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        if self.schema:
            return encode(entry_for(answers[0], self._fields))
        return str(answers[0][self.task.outputs[0].name])

    def likely_output(self, pack: Sequence[Item]) -> float:
        return _LIKELY_TEXT if self.open_ended else self._size

    def ample_output(self, pack: Sequence[Item]) -> float:
        wanted = 3 * self._size + (_AMPLE_TEXT if self.open_ended else 0)
        return min(wanted, self.endpoint.context / 5)  # so that several answers fit one request

    @property
    def _size(self) -> float:
        return schemas.likely_tokens(self._whole)

    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]:
        return ([item] for item in items)

    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        if reply.cut_off or not (text := reply.text.strip()):
            return {}
        if not self.schema:
            return {0: dict.fromkeys(self._fields, text)}
        try:
            return {0: answer_from(replies.json_object(text), self._fields)}
        except ValueError as error:
            return {0: error}


class PromptForm(ReduceForm):
    """A lone `rlm(prompt)`. The row's text is the whole request."""

    @cached_property
    def prefix(self) -> tuple[Message, ...]:
        return ()

    def body(self, pack: Sequence[Item]) -> str:
        return str(json.loads(pack[0].parts[0]))

    def feedback(self, pack: Sequence[Item], complaints: Complaints) -> str:
        return ""
