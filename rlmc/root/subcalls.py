"""What one conversation's code spends: plain prompts, children and queries."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from rlmc.errors import Error, Refused
from rlmc.ir.nodes import asks_model
from rlmc.ir.quotes import Quote
from rlmc.lang.query import Query
from rlmc.root import cached_queries, queries
from rlmc.root.calls import ModelCall
from rlmc.root.citations import as_dicts
from rlmc.root.lookahead import LimitReached
from rlmc.root.resources import Resources
from rlmc.root.transcript import Transcript
from rlmc.runtime import outcomes
from rlmc.runtime.ledger import Stop
from rlmc.runtime.prompting import prompts
from rlmc.runtime.stats import Stats
from rlmc.sources.source import Source
from rlmc.tokens import count_tokens

_CHILDREN_AT_ONCE = 8  # for each parent: a shared limit could deadlock on its ancestors
_ROOM_FOR_REPLY = 0.9

Solve = Callable[[Resources, ModelCall, Transcript], Awaitable[None]]


class Subcalls:
    def __init__(self, resources: Resources, transcript: Transcript, solve: Solve) -> None:
        self._resources, self._transcript, self._solve = resources, transcript, solve
        self._child_slots = asyncio.Semaphore(_CHILDREN_AT_ONCE)
        self.aliases = resources.aliases
        self.stopped: str | None = None
        """The limit that kept something from the code. From then on, nothing more is sent."""
        self.partial: tuple[Any, ...] = ()
        """Holds what a query had found when it was stopped."""
        self._limit_met: str | None = None  # a limit was met, but perhaps only by a guessed call

    async def send(self, calls: Sequence[ModelCall]) -> dict[ModelCall, Any]:
        """See `lookahead.Send`."""
        self._require_models()
        answers: dict[ModelCall, Any] = {}
        if self.stopped or self._limit_met:
            return answers
        most = self._resources.limits.max_subcall_chars
        plain: defaultdict[int, list[ModelCall]] = defaultdict(list)
        work = []
        for call in calls:
            if most and call.size > most:
                answers[call] = Error(f"It has {call.size:,} characters. The limit is {most:,}.")
            elif call.child:
                work.append(self._child(call, call, answers))
            else:
                plain[call.sample].append(call)
        work += [self._prompts(group, answers) for group in plain.values()]
        try:
            async with self._resources.in_time():
                await _together(work)
        except Stop as stop:
            self._limit_met = stop.reason
        return answers

    def ran_out(self) -> None:
        """The code needed something that a limit had stopped."""
        self.stopped = self.stopped or self._limit_met

    async def check(self, query: Query, sources: Mapping[str, Source]) -> None:
        """Raises Refused if the query is wrong."""
        if asks_model(query._node):
            self._require_models()
        await queries.check(query, sources)

    async def collect(self, query: Query, sources: Mapping[str, Source]) -> Any:
        """Raises Error, or LimitReached if a limit stopped it."""
        if asks_model(query._node):
            self._require_models()
            if self.stopped:
                raise LimitReached
        value, stopped = await queries.collect(self._resources, query, sources)
        if stopped:
            self._limit_met, self.partial = stopped, (value,)
            raise LimitReached
        return value

    def keep_quotes(self, quotes: Iterable[Quote]) -> None:
        """Note quotes that the code was given, which become citations if the answer uses them."""
        self._resources.keep_quotes(quotes)

    async def remember(self, inputs: Mapping[str, Source], recipe: Any, classes: Any) -> None:
        """Note a query whose answers are now in the cache."""
        if self._resources.remembers_queries and self._transcript.is_root:
            session = self._resources.session
            await asyncio.to_thread(cached_queries.remember, session, inputs, recipe, classes)

    def _require_models(self) -> None:
        if not self._resources.allows_subcalls(len(self._transcript.path)):
            raise Refused("No model can be asked from here. Use plain Python and free operators.")

    async def _prompts(self, calls: list[ModelCall], answers: dict[ModelCall, Any]) -> None:
        session = self._resources.session
        room = session.endpoint().context * _ROOM_FOR_REPLY
        fitting = await asyncio.to_thread(lambda: [c for c in calls if _fits(c.prompt, room)])
        texts = [call.prompt for call in fitting]
        found = await prompts(session, texts, Stats(), calls[0].sampling) if texts else []
        too_long = dict.fromkeys(calls)
        for call, outcome in zip(fitting, found, strict=True):
            match outcome:
                case outcomes.Unanswered(cause="overflow"):
                    continue
                case outcomes.Unanswered(error):
                    answers[call] = Error(error)
                case outcomes.Stopped(reason):
                    self._limit_met = reason
                case _:
                    answers[call] = outcome["answer"]
            del too_long[call]
        await _together([self._child(call, call.as_child(), answers) for call in too_long])

    async def _child(self, call: ModelCall, task: ModelCall, answers: dict[ModelCall, Any]) -> None:
        async with self._child_slots:
            if self._limit_met:
                return
            child = self._transcript.child(task.prompt)
            try:
                await self._solve(self._resources, task, child)
            except Error as error:
                answers[call] = Error(f"The child failed: {error}")
                return
        if child.stopped == "iterations":
            guess = f" Its best guess: {child.answer[0]!r:.500}" if child.answer else ""
            answers[call] = Error(f"The child ran out of turns.{guess}")
        elif child.stopped:
            self._limit_met = child.stopped
        else:
            answers[call] = task.reply(as_dicts(child.answer[0]))


def _fits(prompt: str, room: float) -> bool:
    return 4 * len(prompt) <= room or (len(prompt) < 20 * room and count_tokens(prompt) <= room)


async def _together(work: Sequence[Awaitable[None]]) -> None:
    """Unlike a bare `gather`, this leaves nothing running when one part raises."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
