"""Make a record fit for the disk: JSON of a bounded size, with no key in it."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from rlmc.ir.images import Image
from rlmc.ir.values import jsonable
from rlmc.models.credentials import SHORTEST_SECRET, hide, known_secrets
from rlmc.recording.format import Record
from rlmc.recording.thumbnails import thumbnail

MOST_BYTES = 1_000_000
_TEXT, _ITEMS, _DEPTH = 32_000, 100, 100
_LEAST_KEYS = 10  # so that a transcript keeps its shape
_CELL = 16  # a row's values get this fraction of a text's room


def as_lines(record: Record, secrets: Iterable[str]) -> list[str]:
    """The summary and the rest. Texts and lists are cut shorter until they fit."""
    hidden = known_secrets(secrets)
    text, items = _TEXT, _ITEMS
    while True:
        body = _Trimmer(hidden, text, items).trim(record)
        lines = [json.dumps(part, separators=(",", ":")) for part in (body.pop("summary"), body)]
        if sum(map(len, lines)) < MOST_BYTES or not items:
            return lines
        text, items = max(100, text // 3), items // 2 if text < 2000 else items


@dataclasses.dataclass(frozen=True)
class _Trimmer:
    secrets: list[str]
    text: int
    items: int

    def trim(self, value: Any) -> Any:
        """For the record's own parts, whose lists were bounded as they were filled."""
        if dataclasses.is_dataclass(value):
            names = [each.name for each in dataclasses.fields(value)]
            return {name: self._field(name, getattr(value, name)) for name in names}
        if isinstance(value, list | tuple):
            return [self.trim(item) for item in value]
        if isinstance(value, dict):
            return {self.trim(key): self.trim(item) for key, item in value.items()}
        return self._clip(value, self.text) if isinstance(value, str) else value

    def _field(self, name: str, value: Any) -> Any:
        cell = max(100, self.text // _CELL)
        if name == "details":
            return self._data(value, self.text, 0)
        if name == "row":
            return self._data(value, cell, 0)
        if name == "rows" and isinstance(value, dict):
            return {self.trim(output): self._data(rows, cell, 0) for output, rows in value.items()}
        return self.trim(value)

    def _data(self, value: Any, most: int, depth: int) -> Any:
        """For users' values, which can be anything."""
        if isinstance(value, str):
            return self._clip(value, most)
        if value is None or isinstance(value, int | float):
            is_plain = value is None or isinstance(value, int) or math.isfinite(value)
            return value if is_plain else str(value)
        if isinstance(value, Image):
            return thumbnail(value)
        if depth > _DEPTH:
            return "…"
        if isinstance(value, Mapping):
            pairs = islice(value.items(), max(self.items, _LEAST_KEYS))
            found = {self._clip(str(k), most): self._data(v, most, depth + 1) for k, v in pairs}
            more = len(value) - len(found)
            return {**found, "…": f"{more:,} more"} if more else found
        if isinstance(value, list | tuple):
            kept = [self._data(item, most, depth + 1) for item in value[: self.items]]
            is_cut = len(value) > len(kept) and not isinstance(value[0], Mapping)
            return [*kept, f"[… {len(value) - len(kept):,} more]"] if is_cut else kept
        try:
            return self._data(jsonable(value), most, depth + 1)
        except ValueError:  # such as a model that contains itself
            return self._clip(repr(value), most)

    def _clip(self, text: str, most: int) -> str:
        """Keys are hidden first, so that the cut cannot leave half of one."""
        text = hide(text, self.secrets) if len(text) >= SHORTEST_SECRET else text
        more = len(text) - most
        return f"{text[:most]}\n[… {more:,} more characters]" if more > 0 else text
