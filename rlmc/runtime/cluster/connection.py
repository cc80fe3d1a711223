"""The driver's connection to a scheduler: which workers there are, and calls on one of them.

Left to itself, Dask reruns a lost task elsewhere, which would spend a reservation twice. So each
task is pinned to one worker, and when that worker goes, the caller is told and decides.
"""

import asyncio
import contextlib
import itertools
import pickle
import pkgutil
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from rlmc import __version__
from rlmc.errors import Error, Refused
from rlmc.runtime.cluster.worker import TaskLost, close_states, open_state, run_once
from rlmc.sources.extras import need

CONNECT_SECONDS = 10.0  # for the scheduler to answer, and then for its first worker to join
_POLL_SECONDS = 0.25
_SILENT_SECONDS = 60.0  # after which a scheduler counts as gone
_CLOSE_SECONDS = 2.0


@dataclass(eq=False)
class Worker:
    address: str
    threads: int
    state: str
    """The name of our `WorkerState` there."""
    calls: set[asyncio.Task[bytes]] = field(default_factory=set)
    gone: bool = False

    @property
    def load(self) -> float:
        return len(self.calls) / self.threads


class ClusterConnection:
    """Connects on first use. Its coroutines run on the event loop."""

    def __init__(self, cluster: Any, note: Callable[[str], None]) -> None:
        self._dask = need("distributed", "cluster", "A cluster")
        self.address, self.note = _address_of(cluster), note
        self._security = getattr(cluster, "security", None)
        self._client: Any = None
        self._workers: dict[str, Worker] = {}
        self._incompatible: dict[str, str] = {}
        """For each worker that gets no work, the reason."""
        self._changing = asyncio.Lock()
        self._task_ids = itertools.count()

    @property
    def is_open(self) -> bool:
        return self._client is not None

    @property
    def workers(self) -> list[Worker]:
        return list(self._workers.values())

    async def open(self) -> list[Worker]:
        async with self._changing:
            if not self.is_open:
                await self._connect()
        return self.workers

    async def close(self) -> None:
        async with self._changing:
            if self.is_open:
                self._watching.cancel()
                await self._disconnect()

    async def call(self, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(state, *arguments)`, run at most once. Raises TaskLost if it has no result."""
        if worker.gone:
            raise TaskLost
        call = asyncio.create_task(self._submit(worker, pickle.dumps((function, arguments))))
        worker.calls.add(call)
        try:
            await asyncio.wait([call])
        finally:
            worker.calls.discard(call)
            call.cancel()
        value, error, notices = (
            (None, TaskLost(), [])
            if call.cancelled()
            else pickle.loads(self._outcome(worker, call))
        )
        for notice in notices:
            self.note(notice)
        if isinstance(error, TaskLost):
            self._drop([worker])
        if error:
            raise error
        return value

    async def _submit(self, worker: Worker, work: bytes) -> bytes:
        future = self._client.submit(
            run_once,
            worker.state,
            next(self._task_ids),
            work,
            key=f"rlmc-{uuid.uuid4().hex}",
            workers=[worker.address],
            allow_other_workers=False,
            retries=0,
        )
        try:
            outcome: bytes = await future
        except (OSError, self._dask.CancelledError, self._dask.KilledWorker):
            raise asyncio.CancelledError from None
        finally:
            future.release()
        return outcome

    def _outcome(self, worker: Worker, call: asyncio.Task[bytes]) -> bytes:
        if error := call.exception():
            raise Error(
                f"A task for the worker {worker.address} failed: {type(error).__name__}: {error}. "
                "The scheduler and every worker need the same rlmc and Dask as this machine."
            )
        return call.result()

    async def _connect(self) -> None:
        try:
            self._client = await self._dask.Client(
                self.address,
                security=self._security,
                timeout=CONNECT_SECONDS,
                asynchronous=True,
                set_as_default=False,
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise Refused(
                f"The Dask scheduler at {self.address} cannot be reached ({error}). Check that "
                "it is running and that the address is right, as in tcp://HOST:8786."
            ) from None
        try:
            await self._await_workers()
        except BaseException:
            await self._disconnect()
            raise
        self._watching = asyncio.create_task(self._watch())

    async def _await_workers(self) -> None:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(CONNECT_SECONDS):
                while not await self._client.nthreads():
                    await asyncio.sleep(_POLL_SECONDS)
            await self._refresh_workers()
        for reason in self._incompatible.values():
            raise Refused(reason)
        if not self._workers:
            raise Refused(
                f"The Dask scheduler at {self.address} has no workers. "
                f"Start some with: dask worker {self.address}"
            )

    async def _watch(self) -> None:
        while self._client.status != "closed":
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._refresh_workers()
            except (OSError, RuntimeError):
                self._drop(self.workers)
            for reason in self._incompatible.values():
                self.note(f"{reason} Until then it gets no work.")
        self._drop(self.workers)

    async def _refresh_workers(self) -> None:
        if self._client.status != "running":
            raise ConnectionError
        async with asyncio.timeout(_SILENT_SECONDS):
            threads = await self._client.nthreads()
            self._drop(worker for worker in self.workers if worker.address not in threads)
            self._incompatible = {
                at: why for at, why in self._incompatible.items() if at in threads
            }
            new = threads.keys() - self._workers.keys() - self._incompatible.keys()
            compatible = await self._check_versions(new)
            for at, state in sorted((await self._run(compatible, open_state)).items()):
                if isinstance(state, str):
                    self._workers[at] = Worker(at, threads[at], state)

    async def _check_versions(self, addresses: Iterable[str]) -> list[str]:
        """Asks through the standard library, so that a worker with no rlmc can answer too."""
        versions = await self._run(addresses, pkgutil.resolve_name, "rlmc:__version__")
        for at, version in versions.items():
            if version != __version__ and not isinstance(version, OSError):
                has = f"rlmc {version}" if isinstance(version, str) else f"no rlmc ({version})"
                self._incompatible[at] = (
                    f"The worker {at} has {has}, and this machine has rlmc {__version__}. "
                    "Install the same version there, and restart the worker."
                )
        return [at for at, version in versions.items() if version == __version__]

    async def _run(self, addresses: Iterable[str], *call: Any) -> dict[str, Any]:
        """Outside the task queue, so busy workers answer at once. Errors are returned."""
        if not (workers := list(addresses)):
            return {}
        return dict(await self._client.run(*call, workers=workers, on_error="return"))

    def _drop(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            if not worker.gone:
                worker.gone = True
                del self._workers[worker.address]
                for call in worker.calls:
                    call.cancel()

    async def _disconnect(self) -> None:
        workers, self._incompatible = self.workers, {}
        with contextlib.suppress(OSError, RuntimeError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                if self._client.status == "running":
                    states = [worker.state for worker in workers]
                    await self._run([worker.address for worker in workers], close_states, states)
        client, self._client = self._client, None
        self._drop(workers)
        with contextlib.suppress(OSError):
            await client.close(timeout=_CLOSE_SECONDS)


def _address_of(cluster: Any) -> str:
    """rlmc makes a client of its own, on its own loop, so a user's is never blocked or closed."""
    address = cluster if isinstance(cluster, str) else getattr(cluster, "scheduler_address", None)
    address = address or getattr(getattr(cluster, "scheduler", None), "address", None)
    if not (isinstance(address, str) and address.strip()):
        raise Refused(
            "A cluster is the address of a Dask scheduler, such as tcp://HOST:8786, or an open "
            f"dask.distributed.Client, not {cluster!r:.100}."
        )
    return address.strip()
