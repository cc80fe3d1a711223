"""The worker's side: what it keeps for each driver, and the one task that it is ever sent."""

import logging
import pickle
import threading
import time
import uuid
from collections.abc import Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Error
from rlmc.models.exchange import Fault
from rlmc.runtime import loop

_ABANDONED_SECONDS = 6 * 3600  # a driver that was killed never says goodbye


class Lost(Exception):
    """A task has no result, and it may or may not have run."""


@dataclass
class Desk:
    threads: int
    kept: dict[Any, Any] = field(default_factory=dict)
    """Engines, tables and unfinished reads."""
    closing: ExitStack = field(default_factory=ExitStack)
    tickets: set[int] = field(default_factory=set)
    used: float = field(default_factory=time.monotonic)
    running: set[Future[Any]] = field(default_factory=set)

    def wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run `work` on the worker's rlmc loop, for no longer than the desk is open."""
        self.running.add(future := loop.start(work))
        try:
            return future.result()
        except CancelledError:
            raise Lost from None
        finally:
            self.running.discard(future)

    def close(self) -> None:
        for future in list(self.running):
            future.cancel()
        self.closing.close()


_desks: dict[str, Desk] = {}
_lock = threading.Lock()


def open_desk(dask_worker: Any) -> str:
    """The name is known only to this process, so a restarted worker accepts no old task."""
    for name, desk in list(_desks.items()):
        if time.monotonic() - desk.used > _ABANDONED_SECONDS:
            close_desks([name])
    name = uuid.uuid4().hex
    _desks[name] = Desk(dask_worker.state.nthreads)
    return name


def close_desks(names: list[str]) -> None:
    for name in names:
        if desk := _desks.pop(name, None):
            desk.close()


def perform(name: str, ticket: int, work: bytes) -> bytes:
    """Call a pickled function, at most once however often Dask runs this task.

    Returns its value, its error and its notices, pickled.
    """
    value, error, notices = None, None, _notices.collect()
    try:
        desk = _admit(name, ticket)
        function, arguments = pickle.loads(work)
        value = function(desk, *arguments)
    except (Error, Fault, Lost) as expected:
        error = expected
    return pickle.dumps((value, error, notices), pickle.HIGHEST_PROTOCOL)


def _admit(name: str, ticket: int) -> Desk:
    with _lock:
        if (desk := _desks.get(name)) is None or ticket in desk.tickets:
            raise Lost
        desk.tickets.add(ticket)
        desk.used = time.monotonic()
        return desk


class _Notices(logging.Handler):
    """What each task has to tell the user, who is not watching the worker's log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._task = threading.local()

    def collect(self) -> list[str]:
        """A list that gets this thread's notices from now on."""
        logging.getLogger("rlmc").addHandler(self)
        notices: list[str] = []
        self._task.notices = notices
        return notices

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self._task, "notices", []).append(record.getMessage())


_notices = _Notices()
