"""What `extract_llm` asks for, and how the findings of a document's parts become one row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Optional, get_origin

import pydantic

from rlmc.errors import Refused
from rlmc.ir.quotes import Quote, as_words, replacing
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Output, Task
from rlmc.ir.types import bare
from rlmc.ir.values import identity

PART = "part of the document"
"""The field that tells a model where a part stands, as in "3 of 80"."""


def with_quotes(outputs: Sequence[Output]) -> tuple[Output, ...]:
    """Each output followed by its quote. Both may be None."""
    names, paired = {output.name for output in outputs}, list[Output]()
    for output in outputs:
        name = f"{output.name}_quote"
        if name in names:
            raise Refused(f"{output.name} comes with {name} already, so leave that output out.")
        if _container(output) in (set, frozenset):
            raise Refused(f"Make {output.name} a list. A set has no order to match its quotes to.")
        quote = list[Quote] if is_list(output) else Quote
        paired += [Output(output.name, Optional[output.type]), Output(name, quote | None)]  # noqa: UP045
    return tuple(paired)


def fields_of_task(task: Task) -> list[tuple[Output, Output]]:
    """Each output of an extraction, with that of its quote."""
    return list(zip(task.outputs[::2], task.outputs[1::2], strict=True))


def is_list(output: Output) -> bool:
    return _container(output) is list


def _container(output: Output) -> Any:
    return get_origin(kind := bare(output.type)) or kind


def settling(task: Task) -> Task:
    """What is asked when a document's parts disagree."""
    singles = tuple(value for value, _ in fields_of_task(task) if not is_list(value))
    return task.derived(kind="settle", outputs=singles, demos=(), reasons=False)


def sameness(value: Any) -> str:
    """The same for values that differ only in case and spacing."""
    plain = replacing(as_words(value), str, _folded)
    return identity([plain])


def _folded(text: str) -> str:
    return " ".join(text.casefold().split()) if type(text) is str else text


@dataclass(frozen=True)
class Extracted:
    """A value, or an item of a list, and what shows it."""

    value: Any
    quote: Quote
    part: int


Findings = dict[str, list[Extracted]]
"""By output: a list's items, or a single value's rivals."""


def findings_in(task: Task, answers: Sequence[Row]) -> Findings:
    """What a document's parts say, in order and without repeats."""
    found: Findings = {}
    for value, quote in fields_of_task(task):
        distinct: dict[str, Extracted] = {}
        for part, answer in enumerate(answers, 1):
            for item, shown_by in _pairs(answer[value.name], answer[quote.name], is_list(value)):
                distinct.setdefault(sameness(item), Extracted(item, shown_by, part))
        found[value.name] = list(distinct.values())
    return found


def _pairs(value: Any, quote: Any, listed: bool) -> Iterator[tuple[Any, Quote]]:
    if value is not None:
        yield from zip(value, quote or (), strict=True) if listed else [(value, quote)]


def disputes(task: Task, findings: Findings) -> Findings:
    """The single values that still have rivals."""
    singles = (value.name for value, _ in fields_of_task(task) if not is_list(value))
    return {name: findings[name] for name in singles if len(findings[name]) > 1}


def as_row(task: Task, findings: Findings) -> Row:
    """Raises ValueError if a list has grown longer than its type allows."""
    row: Row = {}
    for value, quote in fields_of_task(task):
        found = findings[value.name]
        values, quotes = [each.value for each in found], [each.quote for each in found]
        if not found:
            row[value.name] = row[quote.name] = None
        elif is_list(value):
            _check_length(value, values)
            row[value.name], row[quote.name] = values, quotes
        else:
            [row[value.name]], [row[quote.name]] = values, quotes
    return row


def _check_length(output: Output, items: list[Any]) -> None:
    try:
        output.adapter.validate_python(items)
    except pydantic.ValidationError as error:
        for fault in error.errors():
            if not fault["loc"]:  # each item was validated when it came
                raise ValueError(f"{output.name}, from all the parts: {fault['msg']}") from None
