"""The quotes in a result's first rows, each with the value that it supports."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from rlmc.ir.functions import field
from rlmc.ir.quotes import Quote, citation, inside, readable
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.types import fields_of
from rlmc.ir.values import as_text
from rlmc.phrases import clipped
from rlmc.recording.format import MOST_EVIDENCE, Evidence

_LONGEST = 1000  # characters

Supported = tuple[str, str, Quote]
"""A name, the value as text, and the quote."""


def evidence_in(outputs: Mapping[str, Sequence[Row]], tasks: Sequence[Task]) -> list[Evidence]:
    """One more than a report shows, if there are, so that it can say so."""
    together = {
        o.name: [each.name for each in task.outputs] for task in tasks for o in task.outputs
    }
    found = (
        Evidence(output, number, name, clipped(value, _LONGEST), _passage(quote), citation(quote))
        for output, rows in outputs.items()
        for number, row in enumerate(rows, 1)
        for name, value, quote in _in_record(row, together)
    )
    return list(islice(found, MOST_EVIDENCE + 1))


def _in_record(record: Row, together: Mapping[str, Sequence[str]] | None) -> Iterator[Supported]:
    """`x_quote` supports `x`. Any other quote supports what was asked for along with it."""
    quoting = [name for name, value in record.items() if any(inside(value, Quote))]
    for name in quoting:
        value, stem = record[name], name.removesuffix("_quote")
        if stem != name and stem in record:
            yield from _paired(stem, record[stem], value)
        elif f"{name}_quote" not in record:
            others = record if together is None else together.get(name, ())
            beside = {
                n: record[n] for n in others if record.get(n) is not None and n not in quoting
            }
            said = "\n".join(f"{n}: {as_text(each)}" for n, each in beside.items())
            yield from _in_value(name, value, said)


def _paired(name: str, value: Any, quotes: Any) -> Iterator[Supported]:
    is_itemised = isinstance(value, list) and isinstance(quotes, list) and len(value) == len(quotes)
    for item, shown_by in zip(value, quotes, strict=True) if is_itemised else [(value, quotes)]:
        yield from ((name, as_text(readable(item)), quote) for quote in inside(shown_by, Quote))


def _in_value(name: str, value: Any, said: str) -> Iterator[Supported]:
    if isinstance(value, Quote):
        yield name, said, value
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _in_value(name, item, said)
    elif names := value if isinstance(value, dict) else fields_of(type(value)):
        record = {str(each): field(value, each) for each in names}
        for inner, beside, quote in _in_record(record, None):
            yield f"{name}.{inner}", beside or said, quote


def _passage(quote: Quote) -> tuple[str, str, str]:
    return quote._setting.before, clipped(quote.text, _LONGEST), quote._setting.after
