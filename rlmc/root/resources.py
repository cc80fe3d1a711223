"""The models, budget, limits and tools that a root and all its children share."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

from rlmc.api.prepared import PreparedQuery
from rlmc.api.result import Result
from rlmc.errors import Refused
from rlmc.ir.nodes import Node
from rlmc.ir.quotes import Quote
from rlmc.ir.values import jsonable
from rlmc.models.endpoint import Endpoint
from rlmc.models.model import EMBEDDED
from rlmc.models.usage import Usage
from rlmc.phrases import counted, dollars
from rlmc.root.predictor import TurnPrompt
from rlmc.root.tools import named_tools
from rlmc.root.transcript import Transcript, Turn
from rlmc.runtime.budget import Budget
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Failure
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.sources.source import Source

_MOST_QUOTES = 10_000
_EXIT_SECONDS, _EXIT_SHARE = 30, 0.25  # the lesser of these is kept for the last turn

OnTurn = Callable[[Transcript, Turn], None]
"""Called when a turn has its code, and again when it has its output."""


class Limits(NamedTuple):
    """The options that limit a root model's work, besides its budget."""

    max_iterations: int
    max_depth: int
    max_subcalls: int | None
    max_subcall_chars: int | None
    turn_seconds: float


class Resources:
    def __init__(
        self, command: str, options: Mapping[str, Any], on_turn: OnTurn | None = None
    ) -> None:
        if "returns" in options:
            raise Refused("returns goes with ask. A saved program or a chat's reply takes none.")
        self.session = session = Session(command, **options)
        session.journal.kind = "run" if command == "rerun" else command
        root = session.options["root"] or TurnPrompt()
        if not isinstance(root, TurnPrompt):
            raise Refused(f"root is an rlmc.Root. To name a model, use root_model={root!r:.100}.")
        self.predictor = root.turn
        self.root_model = session.options["root_model"] or root.turn.lm
        # With no other model, the root model also answers the subcalls.
        session.model = session.model or self.root_model
        self.limits = Limits(*(session.options[name] for name in Limits._fields))
        self.tools = named_tools(session.options["tools"] or ())
        self.aliases: Sequence[str] = list(session.options["models"] or ())
        self.on_turn: OnTurn = on_turn or (lambda *_: None)
        self.failures: list[Failure] = []
        self.approximations: list[Any] = []
        self.transcript = Transcript("")
        """The root's own."""
        self.caveats: dict[str, None] = {}
        self.quotes: dict[Quote, None] = {}
        """Those that the code has been given."""
        self.citations: list[Quote] = []
        self.query: PreparedQuery | None = None
        """The latest that asks a model."""
        self.clustered: set[tuple[Node | Source, ...]] = set()
        """Each cluster_llm that has finished, with its inputs."""
        self.is_chat = command == "chat"
        self.remembers_queries = not self.is_chat  # a conversation can be deleted for good
        self.turn_stats = Stats()
        """The root's own turns. Every other request is a subcall."""
        self._subcalls = Budget(calls=self.limits.max_subcalls)
        self._kept_seconds = self._time_to_keep() if command in ("ask", "chat") else 0
        """Kept back for a root model's last turn."""

    def _time_to_keep(self) -> float:
        return min(_EXIT_SECONDS, self.session.ledger.left("seconds") * _EXIT_SHARE)

    @property
    def root(self) -> Endpoint:
        return self.session.endpoint(self.root_model)

    def keep_quotes(self, quotes: Iterable[Quote]) -> None:
        self.quotes.update(dict.fromkeys(islice(quotes, max(0, _MOST_QUOTES - len(self.quotes)))))

    def allows_subcalls(self, depth: int) -> bool:
        return depth < self.limits.max_depth and self.limits.max_subcalls != 0

    def require_root_model(self) -> None:
        if not (self.root_model or self.session.model) or self.root.embedded:
            raise Refused(
                "A root model has to write Python, which the embedded model cannot. Name a hosted "
                "chat model that is good at code with --root-model (root_model= in Python), such "
                "as openai/MODEL or anthropic/MODEL, or a capable open one on your own server "
                "with --root-api-base URL too. The embedded model can still read for it: "
                f"--model {EMBEDDED}."
            )

    async def prepare(self) -> None:
        """Refuse a model that cannot work now, before the root's turns are paid for."""
        await self.session.prepare(self.root)
        if self.limits.max_depth and not (reader := self.session.endpoint()).embedded:
            await self.session.prepare(reader)

    def limit_seconds(self, seconds: float) -> None:
        """A time limit that, unlike a budget, leaves the default cap on dollars in force."""
        self.session.ledger.accounts.append(Budget(seconds=seconds)._account)
        self._kept_seconds = self._time_to_keep()

    def result(self, turns: int | None = None) -> Result:
        transcript = self.transcript
        details = {
            "turns": len(transcript.turns) if turns is None else turns,
            "subcalls": self.subcalls,
            "children": transcript.descendants,
            "caveats": list(self.caveats),
            "citations": jsonable(self.citations),
            "transcript": transcript.as_json(),
        }
        return Result(
            transcript.answer[0] if transcript.answer else None,
            transcript.stopped,
            self.failures,
            self.session.ledger.spent,
            self.approximations,
            list(self.session.gateway.notes),
            details=details,
        )

    def cannot_afford(self, cost: Usage) -> bool:
        accounts = self.session.ledger.accounts
        return any(account.passed_by(cost, *account.held.values()) for account in accounts)

    @property
    def subcalls(self) -> int:
        return self.session.ledger.spent.calls - self.turn_stats.usage.calls

    def left(self, unit: str) -> float:
        if unit == "subcalls":
            most = self.limits.max_subcalls
            return math.inf if most is None else most - self.subcalls
        kept = self._kept_seconds if unit == "seconds" else 0
        return max(0, self.session.ledger.left(unit) - kept)

    def status(self) -> list[str]:
        nouns = {"calls": "request", "subcalls": "subcall", "tokens": "token", "seconds": "second"}
        left = {unit: self.left(unit) for unit in ("usd", *nouns)}
        return [
            counted(amount, nouns[unit]) if unit in nouns else dollars(amount)
            for unit, amount in left.items()
            if amount < math.inf
        ]

    def reason(self, stop: str) -> str:
        return "subcalls" if stop == "calls" and self.left("subcalls") <= 0 else stop

    @asynccontextmanager
    async def in_time(self, grace: float = 0) -> AsyncIterator[None]:
        """Raise Stop from the block `grace` seconds after only the last turn's time is left."""
        seconds = self.left("seconds") + min(grace, self._kept_seconds / 2)
        if seconds <= 0:
            raise Stop("seconds")
        try:
            async with asyncio.timeout(None if seconds == math.inf else seconds) as scope:
                yield
        except TimeoutError:
            if scope.expired():
                raise Stop("seconds") from None
            raise

    @asynccontextmanager
    async def counting_subcalls(self) -> AsyncIterator[None]:
        """Count every request made in the block against `max_subcalls`."""
        accounts = self.session.ledger.accounts
        accounts.append(self._subcalls._account)
        try:
            yield
        except Stop:
            await self._end_subcalls()
            raise
        else:
            await self._end_subcalls()
        finally:
            accounts.remove(self._subcalls._account)

    async def _end_subcalls(self) -> None:
        """Wait for requests that the code left in flight. Otherwise `max_subcalls` would miss them,
        and they could use the budget that is kept for the last turn."""
        gateway = self.session.gateway
        with suppress(Stop):
            async with self.in_time():
                await gateway.drain()
                return
        halted = gateway.halted
        gateway.halt("seconds")
        await gateway.drain()
        if self._kept_seconds and self.session.ledger.left("seconds"):
            gateway.halted = halted  # the last turn is still to be sent
