"""A session's background tasks: start them, halt them, wait for them, and keep their notes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from rlmc.runtime.ledger import Stop
from rlmc.runtime.notices import already_said

T = TypeVar("T")

GRACE_SECONDS = 2.0  # for replies that are already paid for, when a run is halted


class Supervisor:
    def __init__(self) -> None:
        self.halted: str | None = None
        self.notes: list[str] = []
        self._said = already_said()
        self._scopes: dict[asyncio.Timeout, bool] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._crash: BaseException | None = None

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
        if message not in self._said:
            self._said.add(message)
            logging.getLogger("rlmc").warning(message)

    def give_up(self, cause: str) -> Stop:
        if not self.halted:
            self.note(cause)
        self.halt("provider", GRACE_SECONDS)
        return Stop(self.halted or "provider")

    def halt(self, reason: str, grace: float = 0) -> None:
        """Send nothing new. Requests in flight have `grace` seconds to arrive."""
        self.halted = self.halted or reason
        now = asyncio.get_running_loop().time()
        for scope, in_flight in self._scopes.items():
            deadline = now + (grace if in_flight else 0)
            if not scope.expired():
                scope.reschedule(min(deadline, scope.when() or deadline))

    @asynccontextmanager
    async def until_halted(self, in_flight: bool = False) -> AsyncIterator[None]:
        """Raise Stop from the block when the run is halted."""
        if self.halted:
            raise Stop(self.halted)
        try:
            async with asyncio.timeout(None) as scope:
                self._scopes[scope] = in_flight
                try:
                    yield
                finally:
                    del self._scopes[scope]
        except TimeoutError:
            if scope.expired() and self.halted:
                raise Stop(self.halted) from None
            raise

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that may spend. It outlives whoever asked, so that what it pays for is kept."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        if crash := self._crash:
            self._crash = None
            raise crash

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and task.exception():
            self._crash = self._crash or task.exception()
            self.halt("interrupt", GRACE_SECONDS)
