"""The requests of `extract_llm`: one that reads a document's parts, and one that settles rivals."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from rlmc.ir.extraction import PART, Findings, fields_of_task, is_list, sameness
from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode
from rlmc.models import schemas
from rlmc.models.endpoint import Endpoint
from rlmc.models.forms.base import Item, Parts
from rlmc.models.forms.rows import JsonForm

_POSITION = re.compile(rf'\{{"{PART}":"\d+ of (\d+)",')
_MENTIONS = 2  # the parts that are taken to state each value, for estimates


def part_item(values: Row, number: int, count: int) -> Parts:
    return (encode({PART: f"{number} of {count}", **as_words(values)}),)


def without_position(part: str) -> str:
    return f"{{{part[found.end() :]}" if (found := _POSITION.match(part)) else part


def rivals_item(rivals: Findings, count: int) -> Parts:
    shown = {
        name: [{"value": f.value, "quote": f.quote, PART: f"{f.part} of {count}"} for f in found]
        for name, found in rivals.items()
    }
    return (encode(as_words(shown)),)


class ExtractForm(JsonForm):
    def __init__(self, task: Task, endpoint: Endpoint) -> None:
        super().__init__(task, endpoint)
        if task.pack != 1:  # a larger `pack` must not put the parts back into one long prompt
            self.task = replace(task, pack=None)

    def rules(self) -> str:
        return (
            f"{super().rules()}\nGive a value only if the row states it, and else null. A field "
            "that ends in _quote has the passage that states the value, or for a list, one "
            "passage for each item. A row may be one part of a document."
        )

    def likely_output(self, pack: Sequence[Item]) -> float:
        """Most parts of a long document have nothing to report."""
        counts = [int(m[1]) if (m := _POSITION.match(item.parts[0])) else 1 for item in pack]
        stated = sum(min(1, _MENTIONS / count) for count in counts)
        return 4 + stated * self._answer_size + (len(pack) - stated) * self._blank_size

    @cached_property
    def _blank_size(self) -> float:
        nothing = dict.fromkeys(self._row["properties"], {"type": "null"})  # noqa: RUF024
        return schemas.likely_tokens({"properties": nothing})

    def _answer(self, entry: Row) -> Row:
        """A model says "nothing" in several ways, and may then put anything for the quote."""
        for value, quote in fields_of_task(self.task):
            name = self._names[value.name]
            if name in entry and entry[name] in (None, "", []):
                entry = entry | {name: None, quote.name: None}
        return super()._answer(entry)

    @cached_property
    def _names(self) -> dict[str, str]:
        return {output.name: name for name, output in self._fields.items()}

    def verify(self, item: Item, answer: Row) -> None:
        for value, quote in fields_of_task(self.task):
            given, shown_by = answer[value.name], answer[quote.name]
            if given is not None and not shown_by:
                raise ValueError(f"{value.name} has no quote. Give {quote.name}, or null for both")
            if given is not None and is_list(value) and len(given) != len(shown_by):
                raise ValueError(
                    f"{value.name} has {len(given)} items, so {quote.name} needs {len(given)} "
                    "quotes, one for each, even if they are the same"
                )
        super().verify(Item((without_position(item.parts[0]),)), answer)


class RivalsForm(JsonForm):
    def subject(self, name: str) -> str:
        return f"the document's {name}"

    def rules(self) -> str:
        return (
            "Each line is an id and a row as JSON. A row is about one long document, whose parts "
            "gave rival values for some fields. Each comes with its quote. For each field in the "
            "row, copy the one value that holds for the document as a whole. Other fields are "
            "null. Reply with only compact JSON that has an entry for each id, in this shape: "
            f"{schemas.sketch(self._whole)}"
        )

    def _answer(self, entry: Row) -> Row:
        return super()._answer(dict.fromkeys(self._fields) | entry)

    def verify(self, item: Item, answer: Row) -> None:
        outputs = {output.name: output for output in self.task.outputs}
        for name, rivals in json.loads(item.parts[0]).items():
            if chosen(answer[name], [outputs[name].validate(r["value"]) for r in rivals]) is None:
                raise ValueError(f"{name} must be one of its rival values, copied exactly")


def chosen(answer: Any, values: Sequence[Any]) -> int | None:
    wanted = sameness(answer)
    return next((at for at, value in enumerate(values) if sameness(value) == wanted), None)
