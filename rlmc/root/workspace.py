"""One sandbox with `P`, `rlm` and the rest bound in it, and the host's side of those names."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from rlmc.errors import Error, Refused
from rlmc.lang.query import Query
from rlmc.root.calls import Call
from rlmc.root.clock import QueryClock
from rlmc.root.code.chains import written_queries
from rlmc.root.code.prepare import Prepared, prepare
from rlmc.root.finals import unwritable
from rlmc.root.hints import with_hint
from rlmc.root.language import OPERATORS, VIEWS
from rlmc.root.lookahead import Lookahead, Unanswered, later
from rlmc.root.output import Output, clip
from rlmc.root.recipes import Builder, asks_a_model
from rlmc.root.sandbox import Halt, Outcome, Sandbox, Throw, portable
from rlmc.root.shape import copied, corpus
from rlmc.root.tools import Tool
from rlmc.sources.source import Source

_SETUP = """
import json, math, _re as re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Literal
from _rlmc import Field, Labels, query, rlm
_rlmc.declare(_views, _operators)
P = {name: _rlmc.UncopiedInput(["input", name]) for name in _inputs}
P = P.get("", P)
context = _rlmc.UncopiedInput(["input", ""])
Final, OrderedDict = _rlmc.UNSET, dict
"""
_COPY = """
_rlmc.texts.update(_texts)
P = _texts.get("", P) if "" in _inputs else {**P, **_texts}
"""
_BAD_ARGUMENTS = (
    TypeError,
    ValueError,
    ArithmeticError,
    LookupError,
    AttributeError,
    RecursionError,
)
_MOST_ALONE = 5
_STOPPED = "a limit was reached, so no more can be asked of a model"


class Spender(Protocol):
    """All that code can do which costs money."""

    aliases: Sequence[str]

    async def send(self, calls: Sequence[Call]) -> dict[Call, Any]:
        """See `lookahead.Send`."""

    def ran_out(self) -> None:
        """The code needed something that a limit had stopped."""

    async def check(self, query: Query, sources: Mapping[str, Source]) -> None:
        """Raises Refused if the query is wrong."""

    async def collect(self, query: Query, sources: Mapping[str, Source]) -> Any:
        """Raises Error, or Unanswered if a limit stopped it."""


@dataclass(frozen=True)
class Step:
    """What came of one piece of code."""

    output: str = ""
    error: str | None = None
    reached: float = 0
    """The top-level statements before the one of this number ran to their end, and still count."""
    final: tuple[Any, ...] = ()
    """Holds the value of `Final`, if it has one."""
    failed: Mapping[Call, Error] = field(default_factory=dict)
    """The failed calls that the code caught."""
    alone: bool = False
    """Several `rlm` calls could not be batched."""


class Workspace:
    def __init__(
        self,
        sandbox: Sandbox,
        inputs: Mapping[str, Source],
        spender: Spender,
        tools: Mapping[str, Tool],
    ) -> None:
        self._sandbox, self._inputs, self._spender, self._tools = sandbox, inputs, spender, tools
        self._askers = frozenset({"rlm"})
        self._uncopied = {"P", "context"}
        self._answers: dict[Call, Any] = {}
        self._collected: dict[str, Any] = {}
        self._lookahead: Lookahead
        self._clock: QueryClock
        self._copy_clock: QueryClock
        self._warned = False

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        inputs: Mapping[str, Source],
        spender: Spender,
        tools: Mapping[str, Tool],
        seconds: float,
    ) -> AsyncIterator["Workspace"]:
        async with Sandbox.open(seconds) as sandbox:
            defined = "".join(f"{name} = _rlmc.tool({name!r})\n" for name in tools)
            await sandbox.bind(
                _SETUP + defined, _views=[*VIEWS], _operators=[*OPERATORS], _inputs=[*inputs]
            )
            yield cls(sandbox, inputs, spender, tools)

    async def define(self, name: str, value: Any) -> None:
        await self._sandbox.bind("pass", **{name: value})

    async def run(self, code: str) -> Step:
        try:
            prepared = prepare(code, self._askers)
            if "_llm" in code or prepared.names & prepared.askers:
                await self._check(code)
        except Refused as refusal:
            return Step(error=f"{with_hint(str(refusal))}\nNone of the code ran.")
        self._askers, self._warned = prepared.askers, False
        await self._copy_in(prepared)
        self._lookahead = ahead = Lookahead(
            self._sandbox, self._answers, self._spender.send, self._serve_copy
        )
        self._clock = QueryClock(self._sandbox.seconds)
        self._copy_clock = QueryClock(self._sandbox.seconds)
        output = Output()
        outcome = await self._sandbox.run(prepared.text, self._serve, output)
        alone = ahead.alone >= _MOST_ALONE
        if outcome.error is None and (fault := unwritable(outcome.value)):
            outcome = Outcome(error=fault)
        if outcome.error is None:
            return Step(str(output), None, float("inf"), tuple(outcome.value), ahead.failed, alone)
        places = [prepared.origin(line) for line in outcome.lines]
        # If the code set Final before it failed, the next turn must not find it set.
        await self._sandbox.bind("Final = _rlmc.UNSET")
        reached = 0 if outcome.undone or not places else places[0][1] or float("inf")
        # Report the failed calls that the code caught. An uncaught one is this turn's error.
        caught = [] if outcome.undone else list(ahead.failed.items())
        if caught and str(caught[-1][1]) in outcome.error:
            caught.pop()
        report = _report(outcome, [line for line, _ in places], code, self._sandbox.behind)
        return Step(str(output), report, reached, (), dict(caught), alone)

    async def _check(self, code: str) -> None:
        for line, recipe in written_queries(code):
            builder = Builder(self._inputs, {}, self._spender.aliases)
            try:
                if recipe[1][-1][0] != "group_by":  # or its `agg` is known only at run time
                    await self._spender.check(builder.build(recipe), builder.sources)
            except (Error, *_BAD_ARGUMENTS) as error:
                raise Refused(f"Line {line}: {error}") from None

    async def _copy_in(self, prepared: Prepared) -> None:
        """The text comes in only once code wants it, since queries never do."""
        wanted = self._uncopied & prepared.names
        self._uncopied -= wanted
        small = await asyncio.to_thread(copied, self._inputs) if wanted else set()
        if "P" in wanted:
            texts = {name: await asyncio.to_thread(self._inputs[name].text) for name in small}
            await self._sandbox.bind(_COPY, _texts=texts)
        if "context" in wanted and small == self._inputs.keys():
            await self._sandbox.bind("pass", context=await asyncio.to_thread(corpus, self._inputs))

    async def _serve(self, verb: str, *arguments: Any) -> Any:
        try:
            if verb == "rlm":
                return await self._lookahead.answer(*arguments)
            if verb == "collect":
                return await self._collect(*arguments, may_spend=True)
            return await self._use(*arguments)
        except Unanswered:
            self._spender.ran_out()
            # An exception leaves the variables for a last answer. Code that asks again is halted.
            if self._warned:
                raise Halt(f"SystemExit: {_STOPPED}") from None
            self._warned = True
            raise Throw(SystemExit(_STOPPED)) from None
        except _BAD_ARGUMENTS as error:
            raise Error(f"An argument is not what was expected: {error!r}") from None

    async def _serve_copy(self, verb: str, *arguments: Any) -> Any:
        try:
            if verb == "collect":
                return await self._collect(*arguments, may_spend=False)
            if self._tools[arguments[0]].reads_only:
                return await self._use(*arguments)
        except (Unanswered, *_BAD_ARGUMENTS):
            raise Halt from None
        raise later()

    async def _collect(self, recipe: Any, classes: Any, *, may_spend: bool) -> Any:
        builder = Builder(self._inputs, classes, self._spender.aliases)
        query = builder.build(recipe)
        key, is_paid = repr((recipe, classes)), asks_a_model(query)
        with (self._clock if may_spend else self._copy_clock).timing(key, is_paid):
            if not is_paid:
                return await self._spender.collect(query, builder.sources)
            if key not in self._collected:
                if not may_spend:
                    raise later()
                self._collected[key] = await self._spender.collect(query, builder.sources)
            return self._collected[key]

    async def _use(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        function = self._tools[name].function
        try:
            value = await asyncio.to_thread(function, *args, **kwargs)
            return portable(await value if inspect.isawaitable(value) else value)
        except Exception as error:  # the user's own code, whose failure the model may mend
            raise Error(f"{name} failed with {type(error).__name__}: {error}") from error


def _report(outcome: Outcome, lines: list[int], code: str, behind: bool) -> str:
    written = code.split("\n")
    shown = list(dict.fromkeys(lines))[-3:]
    where = [f"Line {n}: {written[n - 1].strip():.200}" if n else "In Final:" for n in shown]
    error = with_hint(clip(outcome.error or "", 2000))
    when = "an earlier turn, since they had grown too large to keep" if behind else "this turn"
    undone = [f"The variables are as they were before {when}."] if outcome.undone else []
    return "\n".join([*where, error, *undone])
