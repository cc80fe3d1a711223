"""What all forms share: the prefix, the size of a pack and the output limit."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Message, Reply, Request
from rlmc.models.schemas import Json
from rlmc.tokens import count_tokens

PACK_ROWS = 50
PACK_TOKENS = 6000
PACK_OUTPUT = 8192
LEAF_TOKENS = 16_000
LEAST_OUTPUT = 16  # OpenAI's Responses API takes no lower limit
_REMEMBERED_CHARACTERS = 4_000_000

Parts = tuple[str, ...]
"""What one answer is about, as JSON texts: a row, both rows of a pair, or a reduce's rows."""


class Item:
    __slots__ = ("parts",)

    def __init__(self, parts: Parts) -> None:
        self.parts = parts


Packed = TypeVar("Packed", bound=Item)


def payload(names: Sequence[str], values: Sequence[Any]) -> str:
    """One side of an item: a string for one input, an object for several."""
    if len(values) != 1:
        return encode(dict(zip(names, values, strict=True)))
    text = encode(values[0])
    return text if text[0] in '"{' else encode({names[0]: values[0]})


def comparison(a: str, b: str) -> Parts:
    return (f'{{"a":{a},"b":{b}}}',)


def unordered(pair: Parts) -> Parts:
    """The same for both orders of a pair, and unlike any ordered pair."""
    return (*sorted(pair), "")


def lines(parts: Sequence[str], side: str = "") -> str:
    return "\n".join([f"{side}{number} {part}" for number, part in enumerate(parts, 1)])


class Form(ABC):
    caveat: str | None = None
    """What the user should know before trusting its answers."""

    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        self.task, self.endpoint = task, endpoint
        self.rows = task.pack or PACK_ROWS
        """The most rows in a pack. It falls if the model cannot keep up."""
        self.stretch = 1.0
        """Multiplies output limits. It rises when replies run into them."""
        self._sizes: dict[str, int] = {}
        self._sized = 0

    @abstractmethod
    def request(self, pack: Sequence[Item]) -> Request: ...

    @abstractmethod
    def read(self, pack: Sequence[Item], reply: Reply) -> dict[int, Row]:
        """The answers that can be read, as JSON values, by position in the pack."""

    @abstractmethod
    def packs(self, items: Sequence[Packed]) -> Iterator[list[Packed]]: ...

    @abstractmethod
    def likely_output(self, pack: Sequence[Item]) -> float: ...

    @abstractmethod
    def ample_output(self, pack: Sequence[Item]) -> float: ...

    @property
    @abstractmethod
    def room(self) -> int:
        """Tokens for a request's rows and their answers."""

    def parts(self, values: Mapping[str, Any]) -> Parts:
        """The item for these values of the task's inputs."""
        return (payload(self.task.inputs, [values[name] for name in self.task.inputs]),)

    def validate(self, answer: Row) -> Row:
        """JSON values as the outputs' own types. Raises ValueError."""
        return {output.name: output.validate(answer[output.name]) for output in self.task.outputs}

    def size(self, part: str) -> int:
        """The tokens in a row's line."""
        if (size := self._sizes.get(part)) is None:
            self._sized += len(part) + 100
            if self._sized > _REMEMBERED_CHARACTERS:
                self._sizes, self._sized = {}, 0
            size = self._sizes[part] = count_tokens(f" {part}\n") + 1
        return size

    @cached_property
    def digest(self) -> str:
        """Identifies everything but the rows that could change an answer."""
        task = self.task
        outputs = [(output.name, output.schema) for output in task.outputs]
        asked = [task.kind, task.instruction, task.inputs, outputs, task.demos, task.sampling]
        packed = task.pack != 1 and not self.endpoint.embedded
        text = json.dumps([self.endpoint.identity, asked, packed], default=repr)
        return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()

    def probe(self, items: Sequence[Packed]) -> list[Packed]:
        """Items whose answers should be seen before the rest are packed."""
        return []

    def halves(self, pack: list[Packed]) -> list[list[Packed]]:
        return [pack[: len(pack) // 2], pack[len(pack) // 2 :]]

    def width(self, pack: Sequence[Item]) -> int:
        """The size of a pack, in the unit of `rows`."""
        return len(pack)


class ChatForm(Form):
    """Instructions and demos come first, so that providers can cache them. Rows come last."""

    schema: Json | None = None

    @abstractmethod
    def rules(self) -> str:
        """Tells the model how the rows look and how to reply."""

    @abstractmethod
    def write(self, demos: Sequence[Mapping[str, Any]]) -> str:
        """The reply that a model should give to these demos."""

    def body(self, pack: Sequence[Item]) -> str:
        return lines([item.parts[0] for item in pack])

    def body_tokens(self, pack: Sequence[Item]) -> int:
        return sum([self.size(part) for item in pack for part in item.parts])

    def demo_groups(self) -> list[Sequence[Mapping[str, Any]]]:
        """The demos that share an example request."""
        return [self.task.demos] if self.task.demos else []

    @cached_property
    def prefix(self) -> tuple[Message, ...]:
        turns: list[Message] = [("system", f"{self.task.instruction}\n\n{self.rules()}".strip())]
        for demos in self.demo_groups():
            turns.append(("user", self.body([Item(self.parts(demo)) for demo in demos])))
            turns.append(("assistant", self.write(demos)))
        return tuple(turns)

    @cached_property
    def prefix_tokens(self) -> int:
        schema = count_tokens(json.dumps(self.schema)) + 25 if self.schema else 0
        return 6 + schema + sum(3 + count_tokens(text) for _, text in self.prefix)

    @property
    def room(self) -> int:
        """A tenth of the context is spare, since tokenizers differ."""
        context = self.endpoint.context
        return int(context * 0.9) - self.prefix_tokens - min(self.endpoint.thinking, context // 2)

    def request(self, pack: Sequence[Item]) -> Request:
        endpoint, tokens = self.endpoint, self.prefix_tokens + self.body_tokens(pack)
        wanted = int(self.ample_output(pack) * self.stretch) + LEAST_OUTPUT + endpoint.thinking
        limit = min(wanted, endpoint.ceiling(tokens))
        return Request(
            tokens,
            max(limit, LEAST_OUTPUT),
            (*self.prefix, ("user", self.body(pack))),
            schema=self.schema if endpoint.takes_schemas else None,
            sampling=self.task.sampling,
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


def leaf_room(form: Form) -> int:
    """Tokens for the rows of one reduce request."""
    return int(max(1, min(LEAF_TOKENS, form.room - form.ample_output([]) * form.stretch)))


def leaves(form: Form, rows: Iterable[str]) -> Iterator[Parts]:
    """Consecutive rows, as many as fit a reduce request. A row that fits none stands alone."""
    most, room = max(2, form.task.pack or PACK_ROWS), leaf_room(form)
    leaf: list[str] = []
    tokens = 0
    for row in rows:
        tokens += (size := form.size(row))
        if leaf and (len(leaf) == most or tokens > room):
            yield tuple(leaf)
            leaf, tokens = [], size
        leaf.append(row)
    if leaf:
        yield tuple(leaf)
