"""What the batch APIs share. Requests are worded, and replies read, as live ones are."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from rlmc.models.exchange import Fault, Reply, Request

if TYPE_CHECKING:
    from rlmc.models.provider import Provider

Json = dict[str, Any]
State = Literal["waiting", "completed", "expired", "cancelled", "failed"]
Result = tuple[str, int, Json]
"""A request's id, and the HTTP status and body that it would have had live."""

_TIMEOUT = 900.0  # seconds, which allows for the largest upload
_CLOCK_SKEW = 3600.0


class CallFailed(Fault):
    status = 0
    """Zero if no answer came."""


@dataclass(frozen=True)
class Status:
    job: str
    state: State
    done: int = 0
    """Requests that have ended."""
    reason: str = ""
    """Why it failed."""
    over_quota: bool = False
    """It failed because the account may not queue so much at once."""
    body: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Submission:
    """All by which a job can be recognised, if the answer to submitting it is lost."""

    name: str
    upload: str | None
    requests: int
    time: float

    @property
    def earliest(self) -> float:
        """By the provider's clock."""
        return self.time - _CLOCK_SKEW


class BatchAPI(ABC):
    """Each method makes one attempt, and raises CallFailed."""

    most_requests: int
    most_bytes: int
    names_jobs = True
    """Otherwise `find` gives only candidates, and their results tell which is the one."""
    bills_unreturned: tuple[State, ...] = ("completed",)
    """The endings after which a request that has no result may have been billed."""

    def __init__(self, provider: "Provider") -> None:
        self.provider = provider

    def line(self, name: str, request: Request) -> bytes:
        """A request as a job holds it. Raises Fault if the model cannot take it."""
        line = self._line(name, self.provider.body_of(request))
        return json.dumps(line, separators=(",", ":")).encode()

    async def probe(self) -> None:
        """Check, at no cost, that the API is there and takes the key."""
        with self._reading():
            await anext(self._jobs(1), None)

    async def upload(self, lines: Sequence[bytes]) -> str | None:
        """Whatever comes before `create`, and is safe to repeat. Returns a file's id, if any."""
        await self.probe()
        return None

    async def create(self, submission: Submission, lines: Sequence[bytes]) -> str:
        """Start a job and return its id. To call this twice is to pay twice."""
        with self._reading():
            return await self._create(submission, lines)

    async def find(self, submission: Submission) -> list[str]:
        found = []
        with self._reading():
            async for job, created, body in self._jobs(100):
                if self._could_be(submission, body, created):
                    found.append(job)
                elif 0 < created < submission.earliest:  # the newest come first
                    break
        return found

    async def status(self, job: str) -> Status:
        with self._reading():
            return await self._status(job)

    async def results(self, status: Status, extras: frozenset[str]) -> dict[str, Reply | Fault]:
        """By id, for the requests that were run. `extras` are the provider's when they were."""
        with self._reading():
            results = await self._results(status)
        read = self.provider.outcome_of
        return await asyncio.to_thread(
            lambda: {name: read(code, body, extras) for name, code, body in results}
        )

    @abstractmethod
    async def cancel(self, job: str) -> None: ...

    @abstractmethod
    def _line(self, name: str, body: Json) -> Json: ...

    @abstractmethod
    async def _create(self, submission: Submission, lines: Sequence[bytes]) -> str: ...

    @abstractmethod
    def _jobs(self, page: int) -> AsyncIterator[tuple[str, float, Json]]:
        """The account's jobs, each with its id and the time at which it was made."""

    @abstractmethod
    def _could_be(self, submission: Submission, job: Json, created: float) -> bool: ...

    @abstractmethod
    async def _status(self, job: str) -> Status: ...

    @abstractmethod
    async def _results(self, status: Status) -> list[Result]: ...

    async def _call(
        self, method: str, path: str, body: bytes | None = None, kind: str = "application/json"
    ) -> bytes:
        try:
            async with asyncio.timeout(_TIMEOUT):
                return await self.provider.client.call(method, path, body, kind)
        except Exception as error:  # noqa: BLE001 (credentials and transports raise their own)
            fault = self.provider.fault_of(error)
            failed = CallFailed(fault.kind, fault.message, fault.retry_after)
            failed.status = getattr(error, "status", None) or 0
            raise failed from None

    async def _json(self, method: str, path: str, body: bytes | None = None) -> Json:
        found: Json = json.loads(await self._call(method, path, body))
        return found

    async def _records(self, path: str) -> list[Json]:
        """A damaged line is left out, so its request counts as having no result."""
        records = []
        for line in (await self._call("GET", path)).split(b"\n"):
            with suppress(ValueError):
                records.append(json.loads(line))
        return [each for each in records if isinstance(each, dict) and "custom_id" in each]

    async def _pages(self, path: str, cursor: str, page: int) -> AsyncIterator[Json]:
        """A list as OpenAI and Anthropic give it."""
        after = ""
        while True:
            found = await self._json("GET", f"{path}?limit={page}{after}")
            for item in found["data"]:
                yield item
            if not (found.get("has_more") and found["data"]):
                return
            after = f"&{cursor}={found['data'][-1]['id']}"

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError):
            message = f"{self.provider.name}: its batch API gave an answer that cannot be read."
            raise CallFailed("lost", message) from None
