"""The worker's side: its state for each driver, and the task that runs every call."""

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
from rlmc.notices import notes_to
from rlmc.runtime import loop

_ABANDONED_SECONDS = 6 * 3600  # a killed driver never closes its state


class TaskLost(Exception):
    """A task has no result, and it may or may not have run."""


@dataclass
class WorkerState:
    threads: int
    objects: dict[Any, Any] = field(default_factory=dict)
    """Engines, tables and unfinished reads."""
    closing: ExitStack = field(default_factory=ExitStack)
    task_ids: set[int] = field(default_factory=set)
    used: float = field(default_factory=time.monotonic)
    running: set[Future[Any]] = field(default_factory=set)

    def wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run `work` on the worker's rlmc loop, until it ends or the state is closed."""
        self.running.add(future := loop.start(work))
        try:
            return future.result()
        except CancelledError:
            raise TaskLost from None
        finally:
            self.running.discard(future)

    def close(self) -> None:
        for future in list(self.running):
            future.cancel()
        self.closing.close()


_states: dict[str, WorkerState] = {}
_lock = threading.Lock()


def open_state(dask_worker: Any) -> str:
    """Returns a name that only this process knows, so a restarted worker refuses old tasks."""
    for name, state in list(_states.items()):
        if time.monotonic() - state.used > _ABANDONED_SECONDS:
            close_states([name])
    name = uuid.uuid4().hex
    _states[name] = WorkerState(dask_worker.state.nthreads)
    return name


def close_states(names: list[str]) -> None:
    for name in names:
        if state := _states.pop(name, None):
            state.close()


def run_once(name: str, task_id: int, work: bytes) -> bytes:
    """Call a pickled function, at most once however often Dask runs this task.

    Returns its value, its error and its notices, pickled.
    """
    value, error, notices = None, None, list[str]()
    try:
        state = _claim(name, task_id)
        function, arguments = pickle.loads(work)
        with notes_to(notices):
            value = function(state, *arguments)
    except (Error, Fault, TaskLost) as expected:
        error = expected
    return pickle.dumps((value, error, notices), pickle.HIGHEST_PROTOCOL)


def _claim(name: str, task_id: int) -> WorkerState:
    with _lock:
        if (state := _states.get(name)) is None or task_id in state.task_ids:
            raise TaskLost
        state.task_ids.add(task_id)
        state.used = time.monotonic()
        return state
