"""What all forms share: the prefix, the size of a pack and the output limit."""

import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

from pydantic import ValidationError

from rlmc.ir.columns import side_of, unprefixed
from rlmc.ir.quotes import Quote, as_words, inside, texts_in
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode, jsonable
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Message, Picture, Reply, Request
from rlmc.models.forms.quoting import RULE, Quotable, located
from rlmc.models.pictures import pictures_in, weight_of, with_marks
from rlmc.models.replies import Reading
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

Complaints = Mapping[int | None, str]
"""What was wrong last time: with an item's answer, by position, or under None with the reply."""


class Item:
    __slots__ = ("parts",)

    def __init__(self, parts: Parts) -> None:
        self.parts = parts


Packed = TypeVar("Packed", bound=Item)


def _as_sent(value: Any) -> Any:
    return value if type(value) is str else with_marks(as_words(value))


def payload(names: Sequence[str], values: Sequence[Any]) -> str:
    """One side of an item: a string for one input, an object for several."""
    values = list(map(_as_sent, values))
    if len(values) != 1:
        return encode(dict(zip(names, values, strict=True)))
    text = encode(values[0])
    return text if text[0] in '"{' else encode({names[0]: values[0]})


def sides(task: Task) -> list[list[str]]:
    """The inputs of a pair's left row, then those of its right row."""
    return [[name for name in task.inputs if side_of([name]) == side] for side in ("left", "right")]


def comparison(a: str, b: str) -> Parts:
    return (f'{{"a":{a},"b":{b}}}',)


def unordered(pair: Parts) -> Parts:
    """The same for both orders of a pair, and unlike any ordered pair."""
    return (*sorted(pair), "")


def stated(values: Mapping[str, Any], lead: str) -> str:
    """Each distinct value once, on a line that cannot pass for a row."""
    names: dict[str, list[str]] = {}
    for name, value in values.items():
        names.setdefault(encode(_as_sent(value)), []).append(name)
    return "".join(f"{lead}, {' and '.join(same)} is: {text}\n\n" for text, same in names.items())


def lines(parts: Sequence[str], side: str = "") -> str:
    return "\n".join([f"{side}{number} {part}" for number, part in enumerate(parts, 1)])


class Form(ABC):
    caveat: str | None = None
    """What the user should know before trusting its answers."""
    open_ended = False
    """Whether a good answer can be of any length."""

    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        self.task, self.endpoint = task, endpoint
        self.rows = task.pack or PACK_ROWS
        """The most rows in a pack. It falls if the model cannot keep up."""
        self.stretch = 1.0
        """Multiplies output limits. It follows the length of the replies."""
        self.quotable: Quotable | None = None
        """Where quotes must be found, if not in the item itself."""
        self._sizes: dict[str, int] = {}
        self._sized = 0

    @staticmethod
    @abstractmethod
    def takes(task: Task, endpoint: Endpoint) -> bool: ...

    @abstractmethod
    def request(self, pack: Sequence[Item], complaints: Complaints | None = None) -> Request: ...

    @abstractmethod
    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        """The whole answers in a reply, as JSON values. Raises Slipped."""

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
        """The item for these values of the task's inputs. A group has a list for each input."""
        inputs = self.task.inputs
        if self.task.shape == "pair":
            return tuple(
                payload([unprefixed(name) for name in names], [values[name] for name in names])
                for names in sides(self.task)
            )
        row = [values[name] for name in inputs]
        if self.task.shape == "row":
            return (payload(inputs, row),)
        columns = [value if isinstance(value, list) else [value] for value in row]
        return tuple(payload(inputs, each) for each in zip(*columns, strict=False))

    def validate(self, answer: Row) -> Row:
        """JSON values as the outputs' own types. Raises ValueError."""
        row = {}
        for output in self.task.outputs:
            try:
                row[output.name] = output.validate(answer[output.name])
            except ValidationError as error:
                faults = [(".".join(map(str, (output.name, *e["loc"]))), e) for e in error.errors()]
                raise ValueError("; ".join(f"{at}: {e['msg']}" for at, e in faults[:3])) from None
        return row

    def verify(self, item: Item, answer: Row) -> None:
        """Raise ValueError, with a reason for the model, if the answer does not fit its item."""
        if self.task.has_quotes:
            texts = list(texts_in(list(map(json.loads, item.parts))))
            texts += texts_in(jsonable(as_words(list(self.task.constants.values()))))
            for quote in inside(answer, Quote):
                located(quote, self.quotable or (lambda _: texts))

    def size(self, part: str) -> int:
        """The tokens in a row's line."""
        if (size := self._sizes.get(part)) is None:
            self._sized += len(part) + 100
            if self._sized > _REMEMBERED_CHARACTERS:
                self._sizes, self._sized = {}, 0
            size = self._sizes[part] = count_tokens(f" {part}\n") + 1 + self._weight(part)
        return size

    def _weight(self, text: str) -> int:
        return weight_of(text, self.endpoint, is_exact=bool(self.task.pack))

    @cached_property
    def digest(self) -> str:
        """Identifies everything but the rows that could change an answer."""
        task = self.task
        outputs = [(output.name, output.schema) for output in task.outputs]
        demos = with_marks(task.demos)  # by content, since a file can change
        asked = [task.kind, task.instruction, task.inputs, outputs, demos, task.sampling]
        asked += ["reasons"] if task.reasons else []
        asked += [encode(with_marks(dict(task.constants)))] if task.constants else []
        packed = task.pack != 1 and not self.endpoint.embedded
        text = json.dumps([self.endpoint.identity, asked, packed], default=repr)
        return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()

    def probe(self, items: Sequence[Packed]) -> list[Packed]:
        """Items whose answers should be seen before the rest are packed."""
        return []

    def halves(self, pack: list[Packed], slipped: bool = False) -> list[list[Packed]]:
        return [pack[: len(pack) // 2], pack[len(pack) // 2 :]]

    def width(self, pack: Sequence[Item]) -> int:
        """The size of a pack, in the unit of `rows`."""
        return len(pack)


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
        given = stated(self.task.constants, "Given for all rows")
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
        return stated(own, "Given for this example only")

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


SENDING: ContextVar[tuple[Form, Sequence[Item]] | None] = ContextVar("sending", default=None)
"""The form and pack behind the request that is being sent. `fake_model` answers from them."""


def leaf_room(form: Form) -> int:
    """Tokens for the rows of one reduce request."""
    ample = form.ample_output([])
    answer = max(ample, min(ample * form.stretch, form.room / 2))
    return int(max(1, min(LEAF_TOKENS, form.room - answer)))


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
