"""The gateway of a batch run. It reserves and settles as ever, but a reply comes from a job."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.models.batches import batch_api, batch_price
from rlmc.models.batches.base import CallFailed
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.usage import Usage
from rlmc.phrases import counted, dollars
from rlmc.runtime.accounts import Caps
from rlmc.runtime.batches.jobs import Job
from rlmc.runtime.batches.ledger import BatchLedger
from rlmc.runtime.batches.queue import Queued, RequestQueue
from rlmc.runtime.batches.resuming import Claim, EarlierJobs
from rlmc.runtime.batches.tickets import Ticket, Tickets
from rlmc.runtime.gateway import Gateway, Requeue
from rlmc.runtime.ledger import Stop
from rlmc.runtime.pilots import Pilots
from rlmc.runtime.stats import Stats

QUIET = 0.25  # seconds with no new request and no computing, after which a round is complete
_LONGEST_BUSY = 10.0  # seconds with no new request, since the computing may not be this run's
_IDLE = 0.05  # of a core
_MOST_WAITING = 50_000  # requests for one model
_log = logging.getLogger("rlmc")


class BatchGateway(Gateway):
    ledger: BatchLedger

    def __init__(self, budgets: Sequence[Caps], cache: Path | None) -> None:
        if not cache:
            raise Refused(
                "--batch needs the cache, which holds each job's ticket and takes its answers. "
                "Drop --no-cache (cache=False), or give a folder of its own with --cache."
            )
        super().__init__(ledger := BatchLedger(budgets), _MOST_WAITING)
        self.queues: dict[Endpoint, RequestQueue] = {}
        self._tickets, self._run = Tickets(cache), ""
        self.earlier = EarlierJobs(self._tickets, ledger, self._pick_up)
        self._pilots = Pilots(patience=None)
        self._jobs: list[Job] = []
        self._claims: dict[int, Claim] = {}
        self._watchers: set[asyncio.Task[None]] = set()
        self._last_activity = 0.0

    def adopt(self, endpoint: Endpoint) -> bool:
        """Send its requests in jobs, at the batch price, if it has a batch API."""
        if api := batch_api(endpoint):
            self.queues[endpoint] = RequestQueue(endpoint, api)
            endpoint.price, endpoint.tier_prices = batch_price(endpoint), {}
            endpoint.model = replace(endpoint.model, rpm=None, tpm=None)
        return bool(api)

    async def begin(self, run: str) -> None:
        """Take this run over from any earlier process. Raises Refused, or Stop if halted."""
        self._run = run
        async with self.until_halted():
            for queue in self.queues.values():
                await _check_server(queue)
            if not self.earlier.lock(run):
                _log.warning("Another process is on this same batch run. Waiting for it to end.")
                await self.earlier.wait_for_lock(run)
        self.earlier.load(run, {queue.identity: queue.endpoint for queue in self.queues.values()})
        if (spent := sum((ticket.spent for ticket in self.earlier.own), Usage())).calls:
            self.note(f"Before it was stopped, this run used {spent}. That counts toward its caps.")
        self._watch(self._send_rounds())

    async def end(self, is_over: bool) -> None:
        """A run that `is_over` will not be resumed, so what it spent is forgotten."""
        for task in self._watchers:
            task.cancel()
        await asyncio.gather(*self._watchers, return_exceptions=True)
        self.earlier.settle_unclaimed(at_worst=True)
        with self.earlier.locks:
            try:
                self._save(is_over)
            except OSError as error:
                self.note(f"A batch ticket could not be brought up to date: {error}")

    def _save(self, is_over: bool) -> None:
        for job in self._jobs:
            job.save()
        for ticket in {*self.earlier.own, *(job.ticket for job in self._jobs)} if is_over else ():
            if not ticket.unread:
                self._tickets.delete(ticket)
            elif ticket.run == self._run and ticket.spent.calls:
                ticket.spent = Usage()
                self._tickets.save(ticket)

    def note_jobs_left(self) -> None:
        if left := [job for job in self._waiting if job.may_exist]:
            self.note(
                f"Still with the provider: {counted(len(left), 'batch job')}, for at most "
                f"{dollars(sum(job.ticket.worst.usd for job in left))}. Repeat this run to pick "
                "up where it left off, or see `rlmc batches` to cancel."
            )

    def status(self) -> str:
        if not (jobs := self._waiting):
            return ""
        total = sum(job.ticket.submission.requests for job in jobs)
        done = sum(job.status.done for job in jobs)
        return f"waiting for {counted(len(jobs), 'batch job')} ({done:,}/{total:,} requests done)"

    def halt(self, reason: str, grace: float = 0) -> None:
        super().halt(reason, max(grace, QUIET))  # time for the unsent to settle at nothing
        for job in self._waiting:
            if not job.may_exist:
                job.ended.set()
        for queue in self.queues.values():
            while queue.waiting:
                queue.waiting.popleft().job.set_exception(Fault("unreachable", "It was not sent."))

    def give_up(self, cause: str) -> Stop:
        """Every request of a job may fail alike, and to halt is to visit them all."""
        return Stop(self.halted) if self.halted else super().give_up(cause)

    async def collect(self, claim: Claim, request: Request, stats: Stats) -> Reply:
        """`send`, for a request that an earlier process sent."""
        self._claims[id(request)] = claim
        try:
            return await self._attempt(claim.job.endpoint, request, claim.entry.worst, stats)
        finally:
            del self._claims[id(request)]

    @property
    def _waiting(self) -> list[Job]:
        return [job for job in self._jobs if not job.ended.is_set()]

    async def _deliver(self, seconds: float | None, endpoint: Endpoint, request: Request) -> Reply:
        if endpoint not in self.queues:
            return await super()._deliver(seconds, endpoint, request)
        self._last_activity = time.monotonic()
        if claim := self._claims.get(id(request)):
            job, name = claim.job, claim.name
        else:
            queued = self.queues[endpoint].add(request)
            job, name = await queued.job, queued.name
        await job.ended.wait()
        self._last_activity = time.monotonic()
        if isinstance(outcome := job.read(name), Fault):
            raise outcome
        return outcome

    def _react(self, endpoint: Endpoint, request: Request, fault: Fault, at: float) -> Exception:
        """There is no rate to slow. Whole jobs that fail are counted by their queue."""
        if endpoint not in self.queues or not fault.is_passing:
            return super()._react(endpoint, request, fault, at)
        return fault if fault.kind == "lost" else Requeue()

    def _watch(self, work: Coroutine[Any, Any, None]) -> None:
        """Unlike spawned work, this is not waited for when the run ends."""

        async def watched() -> None:
            try:
                await work
            except CallFailed as failed:
                self.give_up(str(failed))
            except OSError as error:
                self.give_up(f"A batch ticket cannot be saved, so no more is sent: {error}")
            except Exception as error:  # noqa: BLE001 (`drain` raises it)
                self._crash = error
                self.halt("interrupt")

        self._watchers.add(task := asyncio.create_task(watched()))
        task.add_done_callback(self._watchers.discard)
        task.add_done_callback(lambda _: work.close())

    async def _send_rounds(self) -> None:
        while not self.halted:
            began, computed = time.monotonic(), time.process_time()
            await asyncio.sleep(QUIET)
            is_busy = time.process_time() - computed > _IDLE * QUIET + 0.002
            if self._last_activity > began - _LONGEST_BUSY * is_busy:
                continue
            self.earlier.settle_unclaimed()
            self._save(is_over=False)  # first, so that no row is ever unread in two tickets
            for queue in self.queues.values():
                self._submit(queue)

    def _submit(self, queue: RequestQueue) -> None:
        if queue.waiting and queue.hopeless:
            self.give_up(queue.hopeless)
        while queue.waiting:
            if queue.one_at_a_time and any(job.endpoint is queue.endpoint for job in self._waiting):
                return
            self.ledger.end_round()
            requests = queue.take()
            job = Job(queue.ticket(self._run, requests), queue.endpoint, queue.api, self._tickets)
            job.may_exist = False
            self._jobs.append(job)
            for queued in requests:
                queued.job.set_result(job)
            self._watch(self._start(job, requests))

    async def _start(self, job: Job, requests: list[Queued]) -> None:
        try:
            await job.submit([queued.line for queued in requests])
        except CallFailed as failed:
            if failed.status == 413 or (failed.status == 429 and failed.kind == "throttled"):
                self.queues[job.endpoint].too_large(len(requests), str(failed))
            else:
                self.give_up(f"A batch job could not be submitted. {failed}")
            return job.ended.set()
        requests.clear()
        return await self._follow(job, "Submitted") if job.may_exist else None

    def _pick_up(self, ticket: Ticket, endpoint: Endpoint) -> Job:
        self._jobs.append(job := Job(ticket, endpoint, self.queues[endpoint].api, self._tickets))
        self._watch(self._follow(job, "Picked up"))
        return job

    async def _follow(self, job: Job, how: str) -> None:
        ticket = job.ticket
        _log.warning(
            f"{how if ticket.job else 'Looking for'} batch job {ticket.label} of "
            f"{job.endpoint.name}: {counted(len(ticket.unread), 'request')} for "
            f"{ticket.operators}, at most {dollars(ticket.worst.usd)}. Waiting, which can take a "
            "day. If this run is stopped, repeat it to pick the job up."
        )
        await job.follow()
        job.ended.set()
        self._judge(job)

    def _judge(self, job: Job) -> None:
        """Say how a job ended if that was not well, and learn from it."""
        queue, ticket, status = self.queues[job.endpoint], job.ticket, job.status
        about = f"The batch job {ticket.label} of {job.endpoint.name}"
        if status.over_quota:
            self.note(f"{job.endpoint.name} limits what may be queued, so jobs were made smaller.")
            return queue.too_large(ticket.submission.requests, f"{status.reason}.")
        if status.state == "cancelled" and job.was_seen_running and job.may_exist:
            self.give_up(f"{about} was cancelled. The answers that it had are kept.")
            return None
        trouble = None
        if job.is_lost:
            trouble = (
                f"{about} is lost: the provider does not know it, at least under this key. It "
                f"counts as its worst case, {ticket.worst}."
            )
        elif status.state != "completed":
            ending = "was cancelled" if status.state == "cancelled" else status.state
            trouble = f"{about} {ending}{f': {status.reason}' if status.reason else ''}."
        if trouble:
            self.note(f"{trouble} Rows without an answer are asked again.")
        faults = [each for each in job.results.values() if isinstance(each, Fault)]
        if len(faults) < len(job.results):
            queue.succeeded()
        elif all(fault.kind in ("throttled", "rejected") for fault in faults):
            queue.fruitless(str(faults[0]) if faults else trouble or f"{about} had no results.")
        return None


async def _check_server(queue: RequestQueue) -> None:
    """Not every OpenAI-compatible server has the batch API. Other faults are for later."""
    try:
        if queue.api.provider.route.is_compatible:
            await queue.api.probe()
    except CallFailed as failed:
        if failed.status in (404, 405, 501):
            raise Refused(
                f"The server of {queue.endpoint.name} has no batch API (it answers "
                f"{failed.status} at /batches). Run without --batch."
            ) from None
