"""The one way to a model: wait for a turn, reserve, send, settle."""

import asyncio
import itertools
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from rlmc.models import adaptation
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.thoughts import without_thoughts
from rlmc.models.usage import Usage
from rlmc.runtime.journal import Journal
from rlmc.runtime.ledger import BudgetHold, Ledger, Stop
from rlmc.runtime.pilots import Pilots
from rlmc.runtime.scopes import covered_by
from rlmc.runtime.stats import Stats
from rlmc.runtime.supervisor import Supervisor
from rlmc.runtime.throttle import Order, Throttle, pacer

_LEAST_USEFUL_LIMIT = 32
_PILOT_THINKING = 25_000  # the room that OpenAI advises until a task's needs are known


class Requeue(Exception):
    """The request was not at fault. Build it anew and take another turn."""


class _TimedOut(Fault):
    pass


class Gateway(Supervisor):
    def __init__(self, ledger: Ledger, concurrency: int) -> None:
        super().__init__()
        self.ledger, self.concurrency = ledger, concurrency
        self.journal = Journal()
        self.tells_dspy = True
        """False for requests that DSPy made itself, which it has counted already."""
        self.serials = itertools.count()
        self._throttles: dict[Endpoint, Throttle] = {}
        self._pilots = Pilots()

    def throttle(self, endpoint: Endpoint) -> Throttle:
        if endpoint not in self._throttles:
            most = endpoint.concurrency if endpoint.embedded else self.concurrency
            self._throttles[endpoint] = Throttle(min(most, self.concurrency))
        return self._throttles[endpoint]

    @asynccontextmanager
    async def turn(self, endpoint: Endpoint, order: Order) -> AsyncIterator[None]:
        throttle = self.throttle(endpoint)
        async with self.until_halted():
            await throttle.enter(order)
        try:
            yield
        finally:
            throttle.leave()

    async def send(
        self,
        endpoint: Endpoint,
        request: Request,
        stats: Stats,
        hold: BudgetHold | None = None,
        flexible: bool = False,
    ) -> Reply:
        """One attempt, made during a turn. Raises Stop, Requeue or Fault.

        A `flexible` request cannot be split, so near a cap its output limit shrinks instead.
        Any other gives up some room for reasoning, which each of its halves would need whole.
        """
        for caveat in endpoint.caveats:
            self.note(caveat)
        if endpoint.cold and "temperature" not in request.sampling:
            request = replace(request, cold=True)
        answer = 0 if flexible else request.limit - endpoint.thinking
        thinking = endpoint.least_thinking or endpoint.thinking // 4
        least = min(request.limit, max(_LEAST_USEFUL_LIMIT, answer) + thinking)
        task = endpoint, *(text for role, text in request.messages[:1] if role == "system")
        if not (endpoint.needs_pilot and self._pilots.is_needed(task)):
            return await self._send(endpoint, request, least, stats, hold)
        async with self.until_halted():
            if not await self._pilots.claim(task):
                raise Requeue
        try:
            reply = await self._send(endpoint, request, least, stats, hold, is_pilot=True)
            if reply.text.strip():
                self._pilots.answered(task)
            elif reply.cut_off:  # even the largest limit was too small, so a smaller one would be
                endpoint.thinking = max(endpoint.thinking, reply.output_tokens or 0)
            return reply
        finally:
            self._pilots.release(task)

    async def _send(
        self,
        endpoint: Endpoint,
        request: Request,
        least: int,
        stats: Stats,
        hold: BudgetHold | None,
        is_pilot: bool = False,
    ) -> Reply:
        model, wanted, cap = endpoint.model, request.limit, None
        if is_pilot and endpoint.thinking and not endpoint.unbounded:
            ample = wanted - endpoint.thinking + _PILOT_THINKING
            request = replace(
                request, limit=max(wanted, min(ample, endpoint.ceiling(request.tokens)))
            )
        async with self.until_halted():
            if model.rpm or model.tpm:
                limits = pacer(endpoint.name, model.api_base, model.rpm, model.tpm)
                await limits.wait(request.tokens + request.limit)
            while True:
                try:
                    reservation = await self.ledger.reserve(endpoint.worst(request), hold)
                    break
                except Stop as stop:
                    if request.limit <= least:
                        raise
                    cap = stop.reason
                    request = replace(request, limit=max(least, request.limit * 3 // 4))
        reply = await self._attempt(endpoint, request, reservation, stats)
        if cap and request.limit < wanted and reply.cut_off:
            raise Stop(cap)
        return reply

    async def _attempt(
        self, endpoint: Endpoint, request: Request, reservation: Usage, stats: Stats
    ) -> Reply:
        sent_at, usage = time.monotonic(), Usage()
        timeout = endpoint.model.timeout or (None if endpoint.embedded else 60 + request.limit / 10)
        ending: Reply | Fault | None = None
        try:
            async with self.until_halted(in_flight=True):
                usage = endpoint.worst(request)  # it stands unless the outcome becomes known
                ending = reply = await self._exchange(timeout, endpoint, request)
            answer = without_thoughts(reply.text, request.messages)
            reply = replace(
                reply, reasoning_tokens=adaptation.reasoning_in(endpoint, reply, answer)
            )
            usage = endpoint.billed(request, reply)
        except Fault as fault:
            ending = fault
            if fault.kind != "lost":
                usage = Usage(calls=int(fault.kind != "unreachable"))
            raise self._react(endpoint, request, fault, sent_at) from None
        finally:
            self.ledger.settle(reservation, usage)
            stats.usage += usage
            self.journal.sent(stats, endpoint, request, ending, sent_at, usage)
        was_prompt = not timeout or time.monotonic() - sent_at < timeout / 4
        self.throttle(endpoint).succeeded(was_prompt)
        adaptation.reserve_enough(endpoint, request, usage, self.note)
        adaptation.check_all_was_read(endpoint, request, reply, self.note)
        is_full = bool(request.messages) and reply.output_tokens == request.limit
        reply = replace(reply, text=answer, cut_off=reply.cut_off or is_full)
        if adaptation.make_room_to_think(endpoint, request, reply, self.note):
            raise Requeue
        return reply

    async def _exchange(self, timeout: float | None, endpoint: Endpoint, request: Request) -> Reply:
        if not (self.tells_dspy and "dspy" in sys.modules):  # the embedded model needs no DSPy
            return await self._deliver(timeout, endpoint, request)
        from rlmc.models.listeners import observed

        return await observed(endpoint, request, lambda: self._deliver(timeout, endpoint, request))

    async def _deliver(self, seconds: float | None, endpoint: Endpoint, request: Request) -> Reply:
        try:
            async with asyncio.timeout(seconds):
                with covered_by(()):  # or an engine that calls a dspy.LM would be charged twice
                    return await endpoint.engine.send(request)
        except TimeoutError:
            message = f"{endpoint.name} did not reply in {seconds or 0:g} seconds."
            raise _TimedOut("lost", message) from None

    def _react(self, endpoint: Endpoint, request: Request, fault: Fault, at: float) -> Exception:
        throttle = self.throttle(endpoint)
        if fault.kind == "overflow" and not endpoint.embedded:
            endpoint.context = min(endpoint.context, (request.tokens + request.limit) * 3 // 4)
        if fault.kind == "amended" or (
            fault.kind == "rejected" and adaptation.drop_rejected_option(endpoint, request, fault)
        ):
            return Requeue()
        if isinstance(fault, _TimedOut) and throttle.was_queued(at):
            self.note(
                f"Requests to {endpoint.name} timed out in its queue, so fewer are sent at a "
                f"time. Next time, start with --concurrency {throttle.after_queue}."
            )
            return Requeue()
        if fault.kind == "fatal" or (fault.is_passing and not throttle.failed(fault, at)):
            return self.give_up(str(fault))
        return Requeue() if fault.is_passing and fault.kind != "lost" else fault
