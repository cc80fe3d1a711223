"""One job: submit it at most once, wait for it, and give each of its requests an outcome."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from rlmc.models.batches.base import BatchAPI, CallFailed, Status
from rlmc.models.credentials import scrub, secrets_of
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply
from rlmc.models.usage import Usage
from rlmc.phrases import clipped
from rlmc.runtime.batches.tickets import Ticket, Tickets
from rlmc.runtime.throttle import backoff

T = TypeVar("T")

FIRST_POLL = 0.5  # seconds
LISTING_DELAY = 30.0  # for a job that was just made to appear among the account's
_LONGEST_POLL = 60.0
_SETTLED = 3600.0  # seconds after a submission, by when it is listed if it ever will be
_SUBMITTING_TRIES, _WAITING_TRIES, _MISSING_TRIES = 8, 80, 4  # 80 take about an hour


class Job:
    def __init__(self, ticket: Ticket, endpoint: Endpoint, api: BatchAPI, tickets: Tickets) -> None:
        self.ticket, self.endpoint, self._api, self._tickets = ticket, endpoint, api, tickets
        self.status = Status(ticket.label, "waiting")
        self.ended = asyncio.Event()
        self.was_seen_running = self.is_lost = self.is_changed = False
        self.may_exist = True
        """False while it is certain that the provider has no such job."""
        self.results: dict[str, Reply | Fault] = {}
        self._extras = api.provider.extras

    async def submit(self, lines: Sequence[bytes]) -> None:
        """Raises CallFailed if it was turned away. If the answer is lost, `follow` looks for it."""
        ticket, self.was_seen_running = self.ticket, True
        upload = await _retried(lambda: self._api.upload(lines), _SUBMITTING_TRIES)
        for tries in itertools.count(1):
            if self.ended.is_set():  # the run has been halted
                return
            ticket.submission = replace(ticket.submission, upload=upload, time=time.time())
            self._tickets.save(ticket)
            self.may_exist = True
            try:
                ticket.job = await self._api.create(ticket.submission, lines)
            except CallFailed as failed:
                if not 400 <= failed.status < 500 or failed.status == 408:
                    return
                self._tickets.delete(ticket)
                self.may_exist = False
                if failed.kind != "throttled" or tries >= _SUBMITTING_TRIES:
                    raise
                await asyncio.sleep(failed.retry_after or backoff(tries, _LONGEST_POLL))
            else:
                self._tickets.save(ticket)
                return

    async def follow(self) -> None:
        """Wait for its end. Raises CallFailed if the provider cannot be asked."""
        if self.ticket.job:
            self.is_lost = not await self._fetch(self.ticket.job)
        elif not await self._recover():
            self.may_exist = False
            self.status = Status(self.ticket.label, "failed", reason="The provider did not take it")

    def outcome(self, name: str) -> Reply | Fault:
        """A fault's kind says what it counts as: the worst case, one request, or nothing."""
        if found := self.results.get(name):
            return found
        said = f"{self.endpoint.name}: the batch job {self.ticket.label} gave no result for it."
        if not self.may_exist or self.status.over_quota:
            return Fault("unreachable", said)
        is_billed = self.is_lost or self.status.state in self._api.bills_unreturned
        return Fault("lost" if is_billed else "throttled", said)

    def cost(self, name: str) -> Usage:
        outcome, worst = self.outcome(name), self.ticket.unread[name].worst
        if isinstance(outcome, Fault):
            return worst if outcome.kind == "lost" else Usage(int(outcome.kind != "unreachable"))
        sent, received, price = outcome.input_tokens, outcome.output_tokens, self.endpoint.price
        if not (sent and received):
            return worst
        cached = outcome.cache_read_tokens, outcome.cache_write_tokens
        usd = price.cost(sent, received, *cached) if price else 0
        return Usage(1, sent, received, max(usd, outcome.usd or 0))

    def read(self, name: str) -> Reply | Fault:
        """Its outcome, after which the ticket no longer needs its rows."""
        self.ticket.spent += self.cost(name)
        del self.ticket.unread[name]
        self.is_changed = True
        return self.outcome(name)

    def save(self) -> None:
        if self.is_changed and self.may_exist:
            self._tickets.save(self.ticket)
        elif self.is_changed:
            self._tickets.delete(self.ticket)
        self.is_changed = False

    async def _recover(self) -> bool:
        """Look for a job that may have been submitted, and follow it if it was."""
        ticket, others = self.ticket, set[str]()
        is_recent = time.time() - ticket.submission.time < _SETTLED
        deadline = time.monotonic() + LISTING_DELAY * is_recent
        while True:
            is_last_look = time.monotonic() >= deadline
            found = await _retried(lambda: self._api.find(ticket.submission), _WAITING_TRIES)
            for job in [job for job in found if job not in others]:
                if self._api.names_jobs:
                    ticket.job = job
                    self._tickets.save(ticket)
                    self.is_lost = not await self._fetch(job)
                    return True
                if await self._fetch(job) and self.results.keys() & ticket.unread.keys():
                    ticket.job, self.is_changed = job, True
                    return True
                others.add(job)  # another's, or ours with nothing run and so nothing billed
                self.results = {}
            if is_last_look:
                return False
            await asyncio.sleep(min(4 * FIRST_POLL, LISTING_DELAY))

    async def _fetch(self, job: str) -> bool:
        """Wait for a job's results. Returns whether the provider still has it."""
        pause = FIRST_POLL
        try:
            while True:
                self.status = await _retried(lambda: self._api.status(job), _WAITING_TRIES)
                if self.status.state != "waiting":
                    break
                self.was_seen_running = True
                await asyncio.sleep(pause)
                pause = min(_LONGEST_POLL, pause * 1.2)
            reason = clipped(scrub(self.status.reason, secrets_of(self.endpoint.model)), 400)
            self.status = status = replace(self.status, reason=reason.rstrip("."))
            self.results = await _retried(
                lambda: self._api.results(status, self._extras), _WAITING_TRIES
            )
        except CallFailed as failed:
            if failed.status != 404:
                raise
            return False
        return True


async def _retried(call: Callable[[], Awaitable[T]], most: int) -> T:
    """For a call that is safe to repeat. Even "not found" may pass."""
    tries = 0
    while True:
        try:
            return await call()
        except CallFailed as failed:
            tries += 1
            if tries >= (_MISSING_TRIES if failed.status == 404 else most * failed.is_passing):
                raise
            await asyncio.sleep(failed.retry_after or backoff(tries, _LONGEST_POLL))
