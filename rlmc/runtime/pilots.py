"""A pilot request goes ahead of the others for its task, so that its reply can size them."""

import asyncio
import contextlib
from collections.abc import Hashable

_PATIENCE = 120.0  # seconds, after which a pilot may have stalled and another is sent


class Pilots:
    def __init__(self, patience: float | None = _PATIENCE) -> None:
        self._patience = patience
        self._answered: set[Hashable] = set()
        self._in_flight: dict[Hashable, asyncio.Event] = {}

    def is_needed(self, task: Hashable) -> bool:
        return task not in self._answered

    async def claim(self, task: Hashable) -> bool:
        """Whether the caller is the pilot. If another is, this waits for it to end."""
        if not (ended := self._in_flight.get(task)):
            self._in_flight[task] = asyncio.Event()
            return True
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), self._patience)
        if self._in_flight.get(task) is ended:
            self.release(task)
        return False

    def answered(self, task: Hashable) -> None:
        self._answered.add(task)

    def release(self, task: Hashable) -> None:
        if ended := self._in_flight.pop(task, None):
            ended.set()
