"""Check a model's quotes against the text that it was given, and work out each one's place."""

import json
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.columns import columns_read, reader
from rlmc.ir.quotes import Quote, Setting, as_words, inside, replacing, texts_in, with_setting
from rlmc.ir.rows import Kernel, Row, Schema
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode
from rlmc.models.forms.quoting import Quotable, located
from rlmc.planner.dag import Dag
from rlmc.sources.placed import PlacedText, excerpt
from rlmc.sources.places import Place

_AROUND = 160  # characters on each side of a quote, for the report
_WORD_CHARACTERS = string.ascii_letters + string.digits + string.punctuation

Texts = Callable[[Row], Iterator[str | Quote]]


def quoted(dag: Dag) -> set[nodes.Node]:
    """The scans whose text a model may quote. Only their texts are given places."""
    quoting = [node for node in dag.semantic if any(task.has_quotes for task in node.tasks)]
    return {*nodes.find_all(nodes.Scan, *quoting)}


def texts_of(task: Task, schema: Schema) -> Texts:
    """The texts that a model is sent for a row."""
    readers = [reader(path, schema) for path in task.inputs]
    return lambda row: quotable_in(task, [read(row) for read in readers])


def quotable_in(task: Task, inputs: Iterable[Any]) -> Iterator[str | Quote]:
    values = [*inputs, *task.constants.values()]
    kinds: tuple[type[str | Quote], ...] = str, Quote
    yield from inside(values, kinds)
    yield from texts_in(json.loads(encode(as_words(values))))  # numbers and dates, as they are sent


def placed(answer: Row, quotable: Quotable) -> Row:
    """The answer with the source's own words and place in each quote. Raises ValueError."""

    def place(quote: Quote) -> Quote:
        source, span = located(quote, quotable)
        return _quote(source, *span)

    found: Row = replacing(answer, Quote, place)
    return found


def _quote(source: str | Quote, start: int, end: int) -> Quote:
    outer = Setting()
    if isinstance(source, Quote):
        outer = source._setting
        start_of = Place(source.file, source.page, source.line, source.offset, outer.breaks)
        source = PlacedText(source.text, start_of)
    words = excerpt(source, start, end)
    at = words.place if isinstance(words, PlacedText) else Place()
    before = _shortened((outer.before + source[max(0, start - _AROUND - 1) : start])[::-1])[::-1]
    after = _shortened(source[end : end + _AROUND + 1] + outer.after)
    quote = Quote(str(words), at.file, at.page, at.line, at.offset)
    return with_setting(quote, Setting(before, after, at.breaks))


def _shortened(text: str) -> str:
    """Without the word that is cut, which could be half of a secret that a record must hide."""
    return text if len(text) <= _AROUND else f"{text[:_AROUND].rstrip(_WORD_CHARACTERS)}…"


def keeping_places(node: nodes.Computed, schema: Schema) -> Kernel:
    """The node's kernel. A text that it cuts from another, as `parse` does, is given its place."""
    apply = node.kernel(schema)
    if isinstance(node, nodes.Reshaped):
        return apply
    if isinstance(node, nodes.Projection):
        sources = {name: columns_read([expr], schema) for name, expr in node.columns}
    else:
        sources = dict.fromkeys(node.writes or (), node.reads(schema))

    def kernel(row: Row) -> Sequence[Row]:
        return [
            new | {name: _traced(new[name], row, columns) for name, columns in sources.items()}
            for new in apply(row)
        ]

    return kernel if sources else apply


def _traced(value: Any, row: Row, columns: Iterable[str]) -> Any:
    """Only a text that stands once in the one text that it was computed from has a sure place."""
    wholes = [text for name in columns if isinstance(text := row.get(name), PlacedText)]
    if len(wholes) != 1:
        return value
    [whole] = wholes

    def trace(text: str) -> str:
        if type(text) is not str or not text or (start := whole.find(text)) < 0:
            return text
        if whole.find(text, start + 1) >= 0:
            return PlacedText(text, Place(whole.place.file))
        return excerpt(whole, start, start + len(text))

    return list(map(trace, value)) if type(value) is list else trace(value)
