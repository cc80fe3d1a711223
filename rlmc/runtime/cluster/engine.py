"""A model that is asked from the workers. Each attempt was reserved before it comes here."""

import asyncio
import json
import re
import uuid
from dataclasses import replace
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.models.endpoint import Endpoint, connect
from rlmc.models.exchange import Engine, Fault, Reply, Request
from rlmc.models.model import Model
from rlmc.runtime import loop
from rlmc.runtime.cluster.connection import ClusterConnection, Worker
from rlmc.runtime.cluster.worker import TaskLost, WorkerState
from rlmc.secret_names import SECRET_NAME

_BATCHES_A_THREAD = 2  # one running, and one queued

Settings = dict[str, Any]
"""What rebuilds a `dspy.LM`. Empty for a model that is only a name."""


def engine_for(connection: ClusterConnection, endpoint: Endpoint) -> Engine:
    """The endpoint's own engine if a worker could not rebuild it without being sent a secret."""
    lm = endpoint.model.name
    is_stock = type(lm).__module__.startswith("dspy.") and isinstance(lm.engine, str)
    settings = lm.dump_state() if is_stock else {}  # which leaves `api_key` out
    if not (is_stock or isinstance(lm, str)) or _holds_secret(endpoint.model, settings):
        connection.note(
            f"{endpoint.name} has its own engine, headers or credentials, which are never sent to "
            "a cluster. It is asked from this machine."
        )
        return endpoint.engine
    if is_stock and lm.kwargs.get("api_key"):
        connection.note(
            f"The api_key of {endpoint.name} is not sent. Each worker uses its own key."
        )
    model = replace(endpoint.model, name=lm.model) if is_stock else endpoint.model
    return RemoteEngine(connection, endpoint, model, settings)


def _holds_secret(model: Model, settings: Settings) -> bool:
    addresses = [model.api_base, settings.get("api_base"), settings.get("base_url")]
    in_address = any(re.search("[@?]", address or "") for address in addresses)
    names = "_".join(re.findall(r'"([^"]*)":', json.dumps(settings, default=repr)))  # nested too
    is_named = any(SECRET_NAME.search(w) or w in ("headers", "query") for w in names.split("_"))
    return in_address or is_named or bool(model.api_key)


class RemoteEngine:
    def __init__(
        self, connection: ClusterConnection, endpoint: Endpoint, model: Model, settings: Settings
    ) -> None:
        self._connection, self._endpoint, self._model = connection, endpoint, (model, settings)
        self._name = uuid.uuid4().hex
        self.may_give_logprobs = getattr(endpoint.engine, "may_give_logprobs", True)
        self._setups: dict[Worker, asyncio.Task[str | None]] = {}

    async def prepare(self) -> None:
        workers = await self._connection.open()
        for problem in await asyncio.gather(*map(self._setup, workers)):
            if problem:
                raise Refused(problem)
        self._endpoint.concurrency = _BATCHES_A_THREAD * sum(w.threads for w in workers) or 1

    async def send(self, request: Request) -> Reply:
        worker = await self._least_busy()
        try:
            reply: Reply = await self._connection.call(
                worker, _send, self._name, request, not self._endpoint.embedded
            )
        except TaskLost:
            self._connection.note(
                f"The worker {worker.address} was lost. Its requests count as spent, and their "
                "rows are asked again."
            )
            raise Fault("lost", f"The worker {worker.address} was lost.") from None
        return reply

    async def close(self) -> None:
        """The workers close their engines when the connection closes."""
        for setup in self._setups.values():
            setup.cancel()
        self._setups.clear()

    async def _least_busy(self) -> Worker:
        """A worker that joins late gets work once its model is ready."""
        while True:
            setups = {worker: self._setup(worker) for worker in self._connection.workers}
            done = {worker: setup.result() for worker, setup in setups.items() if setup.done()}
            for problem in filter(None, done.values()):
                self._connection.note(f"{problem} Until then it gets no requests.")
            if ready := [worker for worker, problem in done.items() if not problem]:
                return min(ready, key=lambda worker: worker.load)
            if len(done) == len(setups):
                raise Fault(
                    "unreachable",
                    f"No worker is left at {self._connection.address}. Check the scheduler and its "
                    "workers, then run again.",
                )
            pending = [setup for setup in setups.values() if not setup.done()]
            await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)

    def _setup(self, worker: Worker) -> asyncio.Task[str | None]:
        if worker not in self._setups:
            self._setups[worker] = asyncio.create_task(self._prepare_worker(worker))
        return self._setups[worker]

    async def _prepare_worker(self, worker: Worker) -> str | None:
        """Make the model ready on a worker, or say why it cannot be."""
        try:
            identity = await self._connection.call(worker, _set_up, self._name, *self._model)
        except TaskLost:
            return None  # it has left the list of workers
        except Error as error:
            return f"On the worker {worker.address}: {error}"
        if identity != (ours := _identity(self._endpoint)):  # or the cache would mix two models
            return (
                f"The worker {worker.address} would ask {identity}, and not {ours}. "
                "Give it the same settings as this machine."
            )
        return None


def _identity(endpoint: Endpoint) -> str:
    return json.dumps(endpoint.identity, default=repr, sort_keys=True)


# The rest runs on workers.


def _set_up(state: WorkerState, name: str, model: Model, settings: Settings) -> str:
    from rlmc.models.embedded import Embedded

    if settings:
        import dspy

        model = replace(model, name=dspy.LM.load_state(settings))
    endpoint = connect(model)
    engine = state.objects[name] = endpoint.engine
    if isinstance(engine, Embedded):
        engine.threads = state.threads
    state.closing.callback(lambda: loop.start(engine.close()))
    state.wait(engine.prepare())
    return _identity(endpoint)


def _send(state: WorkerState, name: str, request: Request, is_io_bound: bool) -> Reply:
    if is_io_bound:
        from distributed import secede

        secede()  # frees this Dask thread's slot for the next task
    reply: Reply = state.wait(state.objects[name].send(request))
    return reply
