"""The host's side of `rlm`, `collect`, tools and the like, for one turn of sandboxed code."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Error
from rlmc.ir.nodes import Scan, asks_model
from rlmc.ir.quotes import Quote
from rlmc.lang.outputs import outputs_of
from rlmc.phrases import clipped
from rlmc.planner.dag import Dag
from rlmc.planner.quoting import quoted
from rlmc.root.calls import ModelCall
from rlmc.root.citations import as_dicts, locate
from rlmc.root.clock import QueryClock
from rlmc.root.lookahead import LimitReached, Lookahead, skip_iteration
from rlmc.root.recipes import RecipeBuilder
from rlmc.root.sandbox import AbortCode, RaiseInSandbox, Sandbox
from rlmc.root.subcalls import Subcalls
from rlmc.root.tools import Tool
from rlmc.sources.source import Source

BAD_ARGUMENTS = (
    TypeError,
    ValueError,
    ArithmeticError,
    LookupError,
    AttributeError,
    RecursionError,
)
_STOPPED = "a limit was reached, so no more can be asked of a model"
_MOST_CAVEATS, _CAVEAT_SIZE = 10, 500


@dataclass
class PaidFor:
    """What later turns get again for nothing, even with no cache."""

    answers: dict[ModelCall, Any] = field(default_factory=dict)
    queries: dict[str, Any] = field(default_factory=dict)


class TurnHost:
    def __init__(
        self,
        sandbox: Sandbox,
        inputs: Mapping[str, Source],
        subcalls: Subcalls,
        tools: Mapping[str, Tool],
        paid: PaidFor,
    ) -> None:
        self._inputs, self._subcalls, self._tools, self._paid = inputs, subcalls, tools, paid
        self._clock, self._copy_clock = QueryClock(sandbox.seconds), QueryClock(sandbox.seconds)
        self._warned = False
        self.lookahead = Lookahead(sandbox, paid.answers, subcalls.send, self._serve_copy)
        self.caveats: dict[str, None] = {}
        self.submitted: tuple[Any, ...] = ()
        """Holds the value that the code gave to FINAL or the like."""
        self.quoted_own_rows = False
        """A model quoted rows that the code had made, which have no place in the input."""

    async def serve(self, verb: str, *arguments: Any) -> Any:
        try:
            match verb:
                case "rlm":
                    return await self.lookahead.answer(*arguments)
                case "collect":
                    return await self._collect(*arguments, may_spend=True)
                case "quote":
                    return await self._quote(self._clock, *arguments)
                case "caveat":
                    if len(self.caveats) < _MOST_CAVEATS:
                        self.caveats[clipped(str(arguments[0]), _CAVEAT_SIZE)] = None
                    return None
                case "final":
                    self.submitted = self.submitted or arguments[:1]
                    raise RaiseInSandbox(SystemExit())
            return await self._tools[arguments[0]].call(*arguments)
        except LimitReached:
            self._subcalls.ran_out()
            # An exception leaves the variables for a last answer. Code that asks again is ended.
            if self._warned:
                raise AbortCode(f"SystemExit: {_STOPPED}") from None
            self._warned = True
            raise RaiseInSandbox(SystemExit(_STOPPED)) from None
        except BAD_ARGUMENTS as error:
            raise Error(f"An argument is not what was expected: {error!r}") from None

    async def _serve_copy(self, verb: str, *arguments: Any) -> Any:
        try:
            match verb:
                case "collect":
                    return await self._collect(*arguments, may_spend=False)
                case "quote":
                    return await self._quote(self._copy_clock, *arguments)
                case "caveat":
                    return None
                case "final":
                    raise AbortCode
            if (tool := self._tools[arguments[0]]).reads_only:
                return await tool.call(*arguments)
        except (LimitReached, *BAD_ARGUMENTS):
            raise AbortCode from None
        raise skip_iteration()

    async def _quote(self, clock: QueryClock, text: Any) -> Any:
        if not isinstance(text, str):
            raise Error("Quote(...) takes the words as a string.")
        with clock.timing(text, asks_a_model=False):
            found = await asyncio.to_thread(locate, [Quote(text)], self._inputs)
        if not found:
            raise Error(f"{text!r:.200} is not in the input. Copy it with no word left out.")
        self._subcalls.keep_quotes(found.values())
        return as_dicts(found[Quote(text)])

    async def _collect(self, recipe: Any, classes: Any, *, may_spend: bool) -> Any:
        builder = RecipeBuilder(self._inputs, classes, self._subcalls.aliases)
        query = builder.build(recipe)
        key, is_paid = repr((recipe, classes)), asks_model(query._node)
        with (self._clock if may_spend else self._copy_clock).timing(key, is_paid):
            if not is_paid:
                return await self._subcalls.collect(query, builder.sources)
            if key not in self._paid.queries:
                if not may_spend:
                    raise skip_iteration()
                self._paid.queries[key] = await self._subcalls.collect(query, builder.sources)
                await self._subcalls.remember(self._inputs, recipe, classes)
                scans = quoted(Dag(outputs_of(query)))
                own = builder.sources.keys() - self._inputs.keys()
                self.quoted_own_rows |= any(isinstance(s, Scan) and s.input in own for s in scans)
            return self._paid.queries[key]
