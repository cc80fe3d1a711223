"""Inside `with budget:`, plain DSPy calls go through the gateway too.

DSPy has no hook that can refuse a request: callbacks fire once for several attempts, and their
exceptions are swallowed. So the function with which it picks an engine is wrapped, once. Outside
a block the wrapper changes nothing. DSPy keeps its own cache, history and retries.
"""

import asyncio
import functools
import json
import math
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dspy

from rlmc.errors import Refused
from rlmc.models import dspy_internals as internals
from rlmc.models.credentials import scrub
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Reply, Request
from rlmc.models.faults import classify
from rlmc.models.model import Model
from rlmc.models.responses import reply_of
from rlmc.runtime import loop
from rlmc.runtime.accounts import CAPS
from rlmc.runtime.gateway import Requeue
from rlmc.runtime.ledger import OverBudget, Stop
from rlmc.runtime.scopes import surrounding_budgets
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.tokens import count_tokens

_LIMIT = 8192  # output tokens, for a call that sets no limit of its own
_TEXT_PARTS = ("text", "thinking", "tool_call", "data")


class Spent(OverBudget, dspy.LMError):  # type: ignore[misc]
    """A plain DSPy call did not fit the budget. DSPy passes its own errors on, and never retries
    this one."""


class Unmetered(Refused, dspy.LMError):  # type: ignore[misc]
    """A plain DSPy call whose cost could not have been counted."""


@functools.cache
def install() -> None:
    internals.replace_pick_engine(_engine)


def described(lm: Any, model: Model) -> Any:
    """The LM, and copies of it, will be metered at this model's price and limits."""
    lm._rlmc_model = replace(model, name=lm.model, api_base=None, api_key=None)
    return lm


def _engine(lm: Any, call: Any, asynchronous: bool) -> tuple[Any, Any]:
    engine, provider = internals.pick_engine(lm, call, asynchronous)
    if not surrounding_budgets():
        return engine, provider
    return (_AsyncEngine if asynchronous else _SyncEngine)(lm, call), provider


@dataclass
class _SyncEngine:
    lm: Any
    call: Any

    def complete(self, request: Any) -> Any:
        session = Session()
        work = _Relay(self.lm, self.call, request).through(session)
        if not loop.is_here():
            return loop.start(work).result()
        session.ledger.blocks_loop = True  # as a validator, a sort key or a join's function does
        return loop.run_blocking(work)

    def stream(self, request: Any) -> Iterator[Any]:
        yield from internals.response_to_events(self.complete(request))


@dataclass
class _AsyncEngine:
    lm: Any
    call: Any

    async def complete(self, request: Any) -> Any:
        relay = _Relay(self.lm, self.call, request)
        return await asyncio.wrap_future(loop.start(relay.through(Session())))

    async def stream(self, request: Any) -> AsyncIterator[Any]:
        for event in internals.response_to_events(await self.complete(request)):
            yield event


@dataclass(frozen=True)
class _Request(Request):
    least: int = 0
    """A floor under the bound, for a picture or a file whose bytes say nothing of its cost."""

    @cached_property
    def most_tokens(self) -> int:
        return max(super().most_tokens, self.least)


class _Relay:
    """The gateway's engine for one of DSPy's attempts. It sends DSPy's request by DSPy's engine."""

    def __init__(self, lm: Any, call: Any, native: Any) -> None:
        self._lm, self._call, self._native = lm, call, native
        self._response: Any = None
        self._error: Exception | None = None
        self._is_bounded = True

    async def through(self, session: Session) -> Any:
        session.journal.speaker, session.gateway.tells_dspy = "dspy", False
        try:
            async with session:
                await self._attempt(session)
        except Refused as refusal:
            session.gateway.note(str(refusal))  # most optimizers swallow exceptions
            raise Unmetered(str(refusal)) from None
        except Fault as fault:
            session.gateway.note(f"A DSPy call failed. {fault}")
            raise self._error or dspy.LMTimeoutError(str(fault)) from None
        except Stop as stop:
            for account in session.ledger.accounts:
                account.turned_down = stop.reason
            if stop.reason not in CAPS:
                raise self._error or dspy.LMError(f"Stopped by the {stop.reason}.") from None
            message = f"The budget ran out. To finish, {session.ledger.how_to_raise(stop.reason)}"
            session.gateway.note(message)
            (spent := Spent(message)).cap = stop.reason
            raise spent from None
        finally:
            if record := dspy.settings.get("rlmc_record"):
                record.add_call(session)
        return self._response

    async def _attempt(self, session: Session) -> None:
        known = getattr(self._lm, "_rlmc_model", None)
        endpoint = session.endpoint(replace(known, name=self._lm) if known else self._lm)
        endpoint.engine, endpoint.cold = self, False
        if session.ledger.blocks_loop:  # a request on that loop may be first in the pacer's line
            endpoint.model = replace(endpoint.model, rpm=None, tpm=None)
        endpoint.may_cut_prompts = False  # the size of this request is too rough a guess to tell
        if not endpoint.unbounded:
            endpoint.caveats = []  # the others are about rlmc's cache, which this call skips
        await session.prepare(endpoint)
        self._is_bounded = min(map(session.ledger.left, ("usd", "tokens"))) < math.inf
        while True:
            request, endpoint.needs_pilot = self._request(endpoint), False
            try:
                await session.gateway.send(endpoint, request, Stats(), flexible=True)
                return
            except (Requeue, Fault) as fault:
                # Only a limit of our own choosing is worth another try. The rest is DSPy's call.
                if self._is_bounded and self._request(endpoint).limit != request.limit:
                    continue
                if self._error or isinstance(fault, Fault):
                    raise Fault("lost", self._described(self._error or fault)) from None
                return

    def _request(self, endpoint: Endpoint) -> Request:
        text = json.dumps(internals.request_to_dict(self._native), ensure_ascii=False)
        parts = [part for message in self._native.messages for part in message.parts]
        inner = [piece for part in parts for piece in getattr(part, "content", [part])]
        is_text = all(getattr(part, "type", "text") in _TEXT_PARTS for part in inner)
        tokens = count_tokens(text) if is_text else 0
        limit = self._native.config.max_tokens
        if not limit:
            wanted = _LIMIT + endpoint.thinking if self._is_bounded else endpoint.most_output
            limit = max(16, min(wanted, endpoint.ceiling(tokens)))
        return _Request(tokens, limit, (("user", text),), least=0 if is_text else endpoint.context)

    def _described(self, error: Exception) -> str:
        secrets = [internals.settings_of(self._lm, self._call).get("api_key")]
        return f"{self._lm.model}: {' '.join(scrub(str(error), secrets).split()):.400}"

    async def prepare(self) -> None:
        """DSPy has found its engine already."""

    async def send(self, request: Request) -> Reply:
        native, self._error = self._native, None
        if self._is_bounded:
            native = replace(native, config=replace(native.config, max_tokens=request.limit))
        is_async = isinstance(self._lm.engine, str) or self._lm.async_engine is not None
        try:
            engine, _ = internals.pick_engine(self._lm, self._call, is_async)
            work = (
                engine.complete(native) if is_async else asyncio.to_thread(engine.complete, native)
            )
            self._response = await work
        except Exception as error:  # noqa: BLE001 (it is raised again in the caller's thread)
            self._error = error
            raise Fault(classify(error)[0], self._described(error)) from None
        return reply_of(self._response)

    async def close(self) -> None:
        """The LM keeps its connections for the next call."""
