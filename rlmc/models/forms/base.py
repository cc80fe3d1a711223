"""What all forms share: items and their texts, the size of a row, and the cache's key."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from pydantic import ValidationError

from rlmc.ir.columns import side_of, unprefixed
from rlmc.ir.quotes import Quote, as_words, inside, texts_in
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode, jsonable
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Reply, Request
from rlmc.models.forms.quoting import Quotable, located
from rlmc.models.pictures import weight_of, with_marks
from rlmc.models.replies import Reading
from rlmc.tokens import count_tokens

PACK_ROWS = 50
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


def as_sent(value: Any) -> Any:
    return value if type(value) is str else with_marks(as_words(value))


def payload(names: Sequence[str], values: Sequence[Any]) -> str:
    """One side of an item: a string for one input, an object for several."""
    if len(values) == 1 and (text := encode(as_sent(values[0])))[0] in '"{':
        return text
    return encode(dict(zip(names, map(as_sent, values), strict=True)))


def values_of(names: Sequence[str], part: str, is_side: bool = False) -> list[Any]:
    """The inverse of `payload`, as JSON values. The names of a pair's side have its prefix."""
    names, value = [*map(unprefixed, names)] if is_side else names, json.loads(part)
    if len(names) > 1:  # a reduce may have cut a long row into pieces of plain text
        return [value.get(name) if isinstance(value, dict) else value for name in names]
    is_wrapped = isinstance(value, dict) and list(value) == list(names)
    return [
        value[names[0]] if is_wrapped and not isinstance(value[names[0]], str | dict) else value
    ]


def sides(task: Task) -> list[list[str]]:
    """The inputs of a pair's left row, then those of its right row. A row has one side."""
    if task.shape != "pair":
        return [list(task.inputs)]
    return [[name for name in task.inputs if side_of([name]) == side] for side in ("left", "right")]


def values_in(task: Task, parts: Parts) -> Row:
    """The inverse of `Form.parts`, as JSON values."""
    if task.shape == "group":
        rows = [values_of(task.inputs, part) for part in parts]
        return {name: [row[at] for row in rows] for at, name in enumerate(task.inputs)}
    values: Row = {}
    for names, part in zip(sides(task), parts, strict=True):
        values.update(zip(names, values_of(names, part, task.shape == "pair"), strict=True))
    return values


def comparison(a: str, b: str) -> Parts:
    return (f'{{"a":{a},"b":{b}}}',)


def unordered(pair: Parts) -> Parts:
    """The same for both orders of a pair, and unlike any ordered pair."""
    return (*sorted(pair), "")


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

    @abstractmethod
    def request(self, pack: Sequence[Item], complaints: Complaints | None = None) -> Request: ...

    @abstractmethod
    def read(self, pack: Sequence[Item], reply: Reply) -> Reading[Row]:
        """The whole answers in a reply, as JSON values. Raises RowIdsSlipped."""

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
