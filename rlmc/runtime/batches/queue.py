"""One model's requests that wait for a job, and how large its next job may be."""

import asyncio
import hashlib
import json
import secrets
import time
from collections import deque
from dataclasses import dataclass

from rlmc.models.batches.base import BatchAPI, Submission
from rlmc.models.credentials import public_address
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Request
from rlmc.models.forms.base import SENDING
from rlmc.runtime.batches.jobs import Job
from rlmc.runtime.batches.tickets import JobRequest, Ticket

_ENVELOPE = 1000  # bytes around a job's requests
_MOST_FRUITLESS = 3


@dataclass(frozen=True)
class Queued:
    name: str
    line: bytes
    operator: str
    entry: JobRequest
    job: asyncio.Future[Job]


class RequestQueue:
    def __init__(self, endpoint: Endpoint, api: BatchAPI) -> None:
        self.endpoint, self.api = endpoint, api
        identity = json.dumps(endpoint.identity, sort_keys=True, default=repr)
        self.identity = hashlib.sha256(identity.encode()).hexdigest()[:32]
        self.waiting: deque[Queued] = deque()
        self.one_at_a_time = False
        """Set once the provider has said that the account may not queue so much."""
        self._most = api.most_requests
        self._setbacks: list[str] = []

    def add(self, request: Request) -> Queued:
        """For the pack that this task is sending. Raises Fault if no job could hold it."""
        sending = SENDING.get()
        assert sending, "only a lane's requests are batched"
        (form, pack), name = sending, secrets.token_hex(12)
        line = self.api.line(name, request)
        if len(line) + _ENVELOPE > self.api.most_bytes:
            raise Fault("overflow", f"{self.endpoint.name}: it is larger than a batch job may be.")
        items = [item.parts for item in pack]
        entry = JobRequest(form.digest, items, request.limit, self.endpoint.worst(request))
        future = asyncio.get_running_loop().create_future()
        self.waiting.append(queued := Queued(name, line, form.task.name, entry, future))
        return queued

    def take(self) -> list[Queued]:
        """As many as one job can hold."""
        taken: list[Queued] = []
        room = self.api.most_bytes - _ENVELOPE
        while self.waiting and len(taken) < self._most and len(self.waiting[0].line) <= room:
            taken.append(self.waiting.popleft())
            room -= len(taken[-1].line) + 1
        return taken

    def ticket(self, run: str, requests: list[Queued]) -> Ticket:
        address = self.api.provider.route.address
        return Ticket(
            Submission(f"rlmc-{secrets.token_hex(8)}", None, len(requests), time.time()),
            run,
            ", ".join(dict.fromkeys(each.operator for each in requests)),
            {
                "name": self.endpoint.name,
                "address": address and public_address(address),
                "api_key_env": self.endpoint.model.api_key_env,
                "identity": self.identity,
            },
            {each.name: each.entry for each in requests},
        )

    def too_large(self, requests: int, reason: str) -> None:
        self._most, self.one_at_a_time = max(1, requests // 2), True
        if requests == 1:
            self.fruitless(reason)

    def fruitless(self, reason: str) -> None:
        self._setbacks.append(reason)

    def succeeded(self) -> None:
        self._setbacks.clear()
        self._most = min(self.api.most_requests, self._most + 1 + self._most // 4)

    @property
    def hopeless(self) -> str | None:
        """Why no more jobs should be tried, if that is so."""
        if len(self._setbacks) < _MOST_FRUITLESS:
            return None
        return f"{len(self._setbacks)} batch jobs in a row brought no answer. {self._setbacks[-1]}"
