"""The rows or pairs that reach a cascade. They wait on disk, and are known by their positions."""

import asyncio
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.values import encode
from rlmc.models.forms.base import Parts
from rlmc.runtime.lanes.answers import keys_of
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Stopped, Unanswered
from rlmc.runtime.run import Run
from rlmc.runtime.spool import SpilledList
from rlmc.statistics.thresholds import UNKNOWN, Array

Stored = list[tuple[Any, Parts | None]]
"""What a stream carried, each with what a model is sent for it, if anything."""

_TIE_BREAK = 1e-9 / 2**32


class CascadeRows:
    def __init__(self, node: nodes.Semantic, run: Run, window: int) -> None:
        self.symmetric: bool = getattr(node, "symmetric", False)
        self.main = run.lane(node, node.task, self.symmetric)
        self.labels: list[Any] = [False, True]
        """By their codes."""
        self.answered: dict[int, int] = {}
        """The code of each key that the main model was asked about. UNKNOWN if it failed."""
        self._spilled, self._keys = SpilledList(run.spool()), array("Q")
        self._session, self._window, self._output = run.session, window, node.task.outputs[0].name
        self._codes = {"false": 0, "true": 1}

    def add(self, stored: Stored) -> None:
        self._spilled.add(stored)
        keys = iter(keys_of((item for _, item in stored if item), self.symmetric))
        self._keys.extend(int.from_bytes(next(keys)[:8]) if item else 0 for _, item in stored)

    @property
    def keys(self) -> Array:
        """For each position, a number that equal rows share. 0 where there is nothing to ask."""
        return np.frombuffer(self._keys, np.uint64)

    def tie_breaks(self, positions: Array) -> Array:
        """Tiny amounts that break ties. Equal rows still fall on one side of a threshold."""
        amounts: Array = (self.keys[positions] >> np.uint64(32)) * _TIE_BREAK
        return amounts

    def among(self, keys: Sequence[int]) -> Array:
        """Whether each position has one of these keys."""
        return np.isin(self.keys, np.array(keys, np.uint64))

    def windows(self) -> Iterator[tuple[int, Stored]]:
        stored, start = iter(self._spilled), 0
        while window := list(islice(stored, self._window)):
            yield start, window
            start += len(window)

    def items(self, positions: Array) -> Iterator[Parts]:
        return (item for _, item in self._spilled.at(positions))

    async def label(self, positions: Array) -> Array:
        """Ask the main model, in input order, in which neighbouring pairs share their rows."""
        ordered = np.sort(positions)
        for start in range(0, len(ordered), self._window):
            some = ordered[start : start + self._window]
            outcomes = await self.main.ask(await asyncio.to_thread(list, self.items(some)))
            for key, outcome in zip(self.keys[some].tolist(), outcomes, strict=True):
                if isinstance(outcome, Stopped):
                    raise Stop(outcome.reason)
                is_failed = isinstance(outcome, Unanswered)
                self.answered[key] = UNKNOWN if is_failed else self.code(outcome)
        return np.array([self.answered[key] for key in self.keys[positions].tolist()], int)

    def code(self, answer: Any) -> int:
        label = answer[self._output]
        if (name := encode(label)) not in self._codes:
            self._codes[name] = len(self.labels)
            self.labels.append(label)
        return self._codes[name]

    def recall(self, items: list[Parts]) -> list[Row | None]:
        return self._session.recall(self.main.form, items, self.symmetric)
