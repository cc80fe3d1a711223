"""The one way to a model: wait for a turn, reserve, send, settle."""

import asyncio
import itertools
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.replies import without_thoughts
from rlmc.models.usage import Usage
from rlmc.runtime.journal import Journal
from rlmc.runtime.ledger import Hold, Ledger, Stop
from rlmc.runtime.stats import Stats
from rlmc.runtime.supervisor import GRACE_SECONDS as GRACE_SECONDS
from rlmc.runtime.supervisor import Supervisor
from rlmc.runtime.throttle import Order, Throttle, pacer

_LEAST_USEFUL_LIMIT = 32
_LEAST_CONTEXT = 1000
_NAMES_SCHEMA = re.compile(r"response[_ ]format|schema|structured|json|grammar|output_config", re.I)


class Again(Exception):
    """The request was not at fault. Build it anew and take another turn."""


class Gateway(Supervisor):
    def __init__(self, ledger: Ledger, concurrency: int) -> None:
        super().__init__()
        self.ledger, self.concurrency = ledger, concurrency
        self.journal = Journal()
        self.serials = itertools.count()
        self._throttles: dict[Endpoint, Throttle] = {}

    def throttle(self, endpoint: Endpoint) -> Throttle:
        if endpoint not in self._throttles:
            most = endpoint.batches if endpoint.embedded else self.concurrency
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
        hold: Hold | None = None,
        flexible: bool = False,
    ) -> Reply:
        """One attempt, made during a turn. Raises Stop, Again or Fault.

        A `flexible` request cannot be split, so near a cap its output limit shrinks instead.
        Any other gives up some room for reasoning, which each of its halves would need whole.
        """
        if endpoint.cold and "temperature" not in request.sampling:
            request = replace(request, cold=True)
        model, wanted = endpoint.model, request.limit
        async with self.until_halted():
            if model.rpm or model.tpm:
                limits = pacer(endpoint.name, model.api_base, model.rpm, model.tpm)
                await limits.wait(request.tokens + request.limit)
            request, reservation, cap = await self._reserve(endpoint, request, hold, flexible)
        reply = await self._attempt(endpoint, request, reservation, stats)
        if cap and request.limit < wanted and reply.cut_off:
            raise Stop(cap)
        return reply

    async def _reserve(
        self, endpoint: Endpoint, request: Request, hold: Hold | None, flexible: bool
    ) -> tuple[Request, object, str | None]:
        cap, least = None, _LEAST_USEFUL_LIMIT + endpoint.thinking // 4
        if not flexible:
            least = max(least, request.limit - endpoint.thinking * 3 // 4)
        while True:
            try:
                return request, await self.ledger.reserve(endpoint.worst(request), hold), cap
            except Stop as stop:
                limit, cap = request.limit * 3 // 4, stop.reason
                if limit < least:
                    raise
                request = replace(request, limit=limit)

    async def _attempt(
        self, endpoint: Endpoint, request: Request, reservation: object, stats: Stats
    ) -> Reply:
        sent_at, usage = time.monotonic(), Usage()
        ending: Reply | Fault | None = None
        try:
            async with self.until_halted(in_flight=True):
                usage = endpoint.worst(request)  # it stands unless the outcome becomes known
                ending = reply = await _within_time(endpoint, request)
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
        self.throttle(endpoint).succeeded()
        self._learn_from(endpoint, request, usage)
        _check_all_was_read(endpoint, request, reply)
        cut_off = reply.cut_off or bool(request.messages and reply.output_tokens == request.limit)
        reply = replace(reply, text=without_thoughts(reply.text), cut_off=cut_off)
        if cut_off and self._make_room_to_think(endpoint, request, reply):
            raise Again
        return reply

    def _react(self, endpoint: Endpoint, request: Request, fault: Fault, at: float) -> Exception:
        if fault.kind == "overflow" and not endpoint.embedded:
            endpoint.context = min(endpoint.context, (request.tokens + request.limit) * 3 // 4)
        if fault.kind == "rejected" and _adapt(endpoint, request, fault):
            return Again()
        passing = fault.kind in ("throttled", "lost", "unreachable")
        if fault.kind == "fatal" or (passing and not self.throttle(endpoint).failed(fault, at)):
            return self.give_up(str(fault))
        return Again() if passing and fault.kind != "lost" else fault

    def _learn_from(self, endpoint: Endpoint, request: Request, usage: Usage) -> None:
        worst = endpoint.worst(request)
        if usage.input_tokens > worst.input_tokens or usage.output_tokens > worst.output_tokens:
            endpoint.overhead += 2 * max(0, usage.input_tokens - worst.input_tokens)
            endpoint.surplus += 2 * max(0, usage.output_tokens - worst.output_tokens)
            self.note(
                f"{endpoint.name} billed more than a request allowed. Later requests reserve "
                "more, but a cap cannot be guaranteed with this server."
            )

    def _make_room_to_think(self, endpoint: Endpoint, request: Request, reply: Reply) -> bool:
        """Whether reasoning used the limit up, and a larger one can be tried."""
        used = reply.output_tokens or request.limit
        if endpoint.embedded or used < 0.9 * request.limit or len(reply.text.strip()) > used / 8:
            return False
        if request.limit >= endpoint.ceiling(request.tokens):
            return False
        if reply.text.strip() or request.limit >= endpoint.thinking:
            endpoint.thinking = max(endpoint.thinking, 1024, 2 * request.limit)
            self.note(f"{endpoint.name} spends output on reasoning, so its limits were raised.")
        return not reply.text.strip()


async def _within_time(endpoint: Endpoint, request: Request) -> Reply:
    patience = endpoint.model.timeout or (None if endpoint.embedded else 60 + request.limit / 10)
    try:
        async with asyncio.timeout(patience):
            return await endpoint.engine.send(request)
    except TimeoutError:
        raise Fault(
            "lost", f"{endpoint.name} did not reply in {patience or 0:g} seconds."
        ) from None


def _check_all_was_read(endpoint: Endpoint, request: Request, reply: Reply) -> None:
    """Some local servers cut a long prompt to their context, and only the usage shows it."""
    read = reply.input_tokens or 0
    if request.messages and _LEAST_CONTEXT <= read < 0.6 * request.tokens - reply.cache_read_tokens:
        endpoint.context = min(endpoint.context, read)
        raise Fault(
            "overflow", f"{endpoint.name} read {read:,} of about {request.tokens:,} tokens."
        )


def _adapt(endpoint: Endpoint, request: Request, fault: Fault) -> bool:
    """Stop sending an option that the server objects to. Returns whether one was found."""
    said = fault.message.partition(": ")[2]
    if "temperature" in said.lower() and request.cold:
        endpoint.cold = False
        return True
    if request.schema and _NAMES_SCHEMA.search(said):
        endpoint.takes_schemas = False
        return True
    if re.search(r"max_(completion_|output_)?tokens|maxOutputTokens", said) and request.limit > 512:
        endpoint.most_output = min(endpoint.most_output, request.limit // 2)
        return True
    return False
