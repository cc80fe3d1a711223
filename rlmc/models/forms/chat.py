"""What the forms for chat models share: the prefix, the size of a pack and the output limit."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from rlmc.ir.values import encode
from rlmc.models.exchange import Message, Picture, Request
from rlmc.models.forms.base import (
    LEAST_OUTPUT,
    PACK_OUTPUT,
    Complaints,
    Form,
    Item,
    Packed,
    as_sent,
)
from rlmc.models.forms.quoting import RULE
from rlmc.models.pictures import pictures_in
from rlmc.models.schemas import Json
from rlmc.tokens import count_tokens

PACK_TOKENS = 6000


def _stated(values: Mapping[str, Any], lead: str) -> str:
    """Each distinct value once, on a line that cannot pass for a row."""
    names: dict[str, list[str]] = {}
    for name, value in values.items():
        names.setdefault(encode(as_sent(value)), []).append(name)
    return "".join(f"{lead}, {' and '.join(same)} is: {text}\n\n" for text, same in names.items())


def lines(parts: Sequence[str], side: str = "") -> str:
    return "\n".join([f"{side}{number} {part}" for number, part in enumerate(parts, 1)])


class ChatForm(Form):
    """Instructions and demos come first, so that providers can cache them. Rows come last."""

    schema: Json | None = None
    packs_demos = True
    """Whether the demos share one example request."""

    @abstractmethod
    def rules(self) -> str:
        """Tells the model how the rows look and how to reply."""

    @abstractmethod
    def write(self, pack: Sequence[Item], answers: Sequence[Mapping[str, Any]]) -> str:
        """The reply of a model that gives these answers, for demos and for `fake_model`."""

    def subject(self, name: str) -> str:
        """What stands for an input in the instruction, where `{name}` would read as a blank."""
        return f"the row's {name}"

    @cached_property
    def instruction(self) -> str:
        task = self.task
        if task.kind == "prompt":  # its braces are the user's own
            return task.instruction
        text = task.instruction
        for name in task.constants:
            text = text.replace(f"{{{name}}}", f"the given {name}")
        if task.kind == "rank":  # its inputs are the two candidates, not the columns that it names
            return re.sub(r"\{([^\W\d][\w. ]*)\}", r"a candidate's \1", text)
        slots = "|".join(re.escape(f"{{{name}}}") for name in task.inputs)
        return re.sub(slots, lambda slot: self.subject(slot[0][1:-1]), text)

    def row_id(self, pack: Sequence[Item], position: int) -> str:
        return f"id {position + 1}"

    def feedback(self, pack: Sequence[Item], complaints: Complaints) -> str:
        """It follows the rows, a line for each complaint, so that none can pass for a row."""
        said = [
            f"Your last reply was rejected: {why}."
            if at is None
            else f"Your last answer for {self.row_id(pack, at)} was rejected: {why}."
            for at, why in complaints.items()
        ]
        notes = [" ".join(line.split()) for line in dict.fromkeys(said)]
        return "\n".join(["\n", *notes, "Answer again, in exactly the format that was asked for."])

    def shown(self, pack: Sequence[Item]) -> Sequence[Item]:
        """The items that a model sees in the request, which may be more than were asked about."""
        return pack

    def body(self, pack: Sequence[Item]) -> str:
        return lines([item.parts[0] for item in pack])

    def body_tokens(self, pack: Sequence[Item]) -> int:
        return sum([self.size(part) for item in pack for part in item.parts])

    @cached_property
    def prefix(self) -> tuple[Message, ...]:
        rules = f"{self.rules()}\n{RULE}" if self.task.has_quotes else self.rules()
        given = _stated(self.task.constants, "Given for all rows")
        turns: list[Message] = [("system", f"{self.instruction}\n\n{given}{rules}".strip())]
        for own, alike in groupby(self.task.demos, self._own_constants):
            demos = list(alike)
            for group in [demos] if self.packs_demos else [[demo] for demo in demos]:
                pack = [Item(self.parts(demo)) for demo in group]
                turns += [("user", own + self.body(pack)), ("assistant", self.write(pack, group))]
        return tuple(turns)

    def _own_constants(self, demo: Mapping[str, Any]) -> str:
        """A demo's answer may rest on another value than the one that this run has."""
        given = self.task.constants
        own = {name: demo[name] for name in given if encode(demo[name]) != encode(given[name])}
        return _stated(own, "Given for this example only")

    @cached_property
    def prefix_tokens(self) -> int:
        schema = count_tokens(json.dumps(self.schema)) + 25 if self.schema else 0
        pictures = sum(picture.tokens for picture in self._prefix_pictures)
        return 6 + schema + pictures + sum(3 + count_tokens(text) for _, text in self.prefix)

    @cached_property
    def _prefix_pictures(self) -> tuple[Picture, ...]:
        return pictures_in((text for _, text in self.prefix), self.endpoint)

    @property
    def room(self) -> int:
        """A tenth of the context is spare, since tokenizers differ."""
        context = self.endpoint.context
        return int(context * 0.9) - self.prefix_tokens - min(self.endpoint.thinking, context // 2)

    def request(self, pack: Sequence[Item], complaints: Complaints | None = None) -> Request:
        endpoint, feedback = self.endpoint, self.feedback(pack, complaints) if complaints else ""
        body = self.body(pack)
        pictures = pictures_in([body], endpoint)
        tokens = self.prefix_tokens + self.body_tokens(pack) + count_tokens(feedback)
        tokens += sum(picture.tokens for picture in pictures) - self._weight(body)
        wanted = int(self.ample_output(pack) * self.stretch) + LEAST_OUTPUT + endpoint.thinking
        limit = min(wanted, endpoint.ceiling(tokens))
        return Request(
            tokens,
            max(limit, LEAST_OUTPUT),
            (*self.prefix, ("user", body + feedback)),
            schema=self.schema if endpoint.takes_schemas else None,
            sampling=self.task.sampling,
            pictures=self._prefix_pictures + pictures,
        )

    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]:
        """Consecutive items, as many at a time as fit."""
        room, most_output = self.room, min(PACK_OUTPUT, self.endpoint.most_output)
        most_input = room if self.task.pack else PACK_TOKENS
        pack: list[Packed] = []
        sent = received = 0.0
        for item in items:
            size, answer = self.body_tokens([item]), self.ample_output([item]) * self.stretch
            sent, received = sent + size, received + answer
            full = sent > most_input or received > most_output or sent + received > room
            if pack and (full or len(pack) >= self.rows):
                yield pack
                pack, sent, received = [], size, answer
            pack.append(item)
        if pack:
            yield pack
