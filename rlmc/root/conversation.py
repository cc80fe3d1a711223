"""The loop: a root model writes code, is shown what came of it, and at last assigns `Final`."""

import asyncio
import functools
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

from rlmc.errors import Error
from rlmc.inputs import bind
from rlmc.models import dspy_internals as internals
from rlmc.models.endpoint import Endpoint
from rlmc.models.exchange import Fault, Message, Reply
from rlmc.models.usage import Usage
from rlmc.phrases import counted
from rlmc.root import prompt
from rlmc.root.answer_type import AnswerType
from rlmc.root.cached_queries import describe_cached
from rlmc.root.calls import ModelCall
from rlmc.root.code.replies import read_reply
from rlmc.root.history import History
from rlmc.root.repl import Repl
from rlmc.root.resources import Resources
from rlmc.root.sandbox import portable
from rlmc.root.shape import describe
from rlmc.root.transcript import Transcript, Turn
from rlmc.root.workspace import CodeResult, Workspace
from rlmc.runtime.ledger import Stop
from rlmc.runtime.prompting import chat_request, converse
from rlmc.runtime.stats import Stats
from rlmc.sources.source import Source

_REPLY, _LAST_REPLY, _LIKELY_REPLY = 4096, 1024, 300  # tokens
_GRACE = 0.5  # seconds after the deadline, for waiting code to end and keep its variables
_LAST_OUTPUT = 2000  # the bytes of new text that the last request is sure to have room for


@dataclass(frozen=True)
class Problem:
    question: str
    inputs: Mapping[str, Source]
    expected: AnswerType
    shape: str | None = None
    """Stands in for the usual description of the inputs."""
    sampling: Mapping[str, Any] | None = None


async def solve(resources: Resources, problem: Problem, transcript: Transcript) -> None:
    """Fills in the transcript: its turns, its answer, and why it stopped if it did."""
    resources.require_root_model()
    transcript.shape = shape = problem.shape or await asyncio.to_thread(describe, problem.inputs)
    if resources.remembers_queries and transcript.is_root and resources.allows_subcalls(0):
        session, aliases = resources.session, resources.aliases
        answered = await asyncio.to_thread(describe_cached, session, problem.inputs, aliases)
        shape = f"{shape}\n\n{answered}".rstrip()
    seconds = resources.limits.turn_seconds
    async with Workspace.open(problem.inputs, resources.tools, seconds) as workspace:
        repl = Repl(workspace, resources, transcript, solve_child)
        await _Conversation(repl, problem, shape).run()


async def solve_child(resources: Resources, call: ModelCall, transcript: Transcript) -> None:
    problem = Problem(
        call.prompt, bind(portable(call.context)), AnswerType(call.returns), sampling=call.sampling
    )
    await solve(resources, problem, transcript)


class _Conversation:
    def __init__(self, repl: Repl, problem: Problem, shape: str) -> None:
        resources, transcript = repl.resources, repl.transcript
        self._repl, self._resources, self._transcript = repl, resources, transcript
        self._problem, self._ledger = problem, resources.session.ledger
        self._is_root = transcript.is_root
        predictor = resources.predictor
        guide = prompt.guide(resources, depth=len(transcript.path))
        system = prompt.system(predictor.signature.instructions, guide, predictor.demos)
        opening = prompt.opening(problem.question, shape, problem.expected.schema)
        self._history = History(system, opening)

    async def run(self) -> None:
        try:
            for done in range(self._resources.limits.max_iterations):
                if await self._turn(self._resources.limits.max_iterations - done):
                    return
            raise Stop("iterations")
        except Stop as stop:
            self._transcript.stopped = reason = self._resources.reason(stop.reason)
        # Budget is kept back only for the root's last turn. A child has one if its turns run out.
        has_last = reason == "iterations" or (
            self._is_root and not self._resources.session.gateway.halted
        )
        if has_last and not self._transcript.answer:
            await self._last_turn(reason)

    async def _turn(self, turns_left: int) -> bool:
        """Whether it gave the answer. Raises Stop."""
        resources = self._resources
        resources.session.forget_outages()
        last = self._worst(self._history.messages, _LAST_OUTPUT) if self._is_root else Usage()
        if self._is_root and self._transcript.turns:
            request = chat_request(resources.root, self._history.messages, _REPLY)
            if cap := self._ledger.passed_by(
                resources.root.usage(request.tokens, _LIKELY_REPLY) + last
            ):
                raise Stop(cap)
        self._history.tell(
            f"Left: {', '.join([counted(turns_left, 'turn'), *resources.status()])}."
        )
        with self._ledger.hold(last):
            async with resources.in_time():
                reply = await self._ask(_REPLY)
            async with resources.counting_subcalls() if self._is_root else nullcontext():
                await self._act(reply, resources.in_time(_GRACE))
        if self._repl.subcalls.stopped:
            raise Stop(self._repl.subcalls.stopped)
        return bool(self._transcript.answer)

    async def _last_turn(self, reason: str) -> None:
        self._repl.subcalls.stopped = reason
        self._history.tell(prompt.last_turn(reason, await self._repl.define_partial()))
        self._history.fit(lambda messages: not self._ledger.passed_by(self._worst(messages)))
        fallbacks = partial = self._repl.subcalls.partial
        with suppress(Stop):
            reply = await self._ask(_LAST_REPLY)
            await self._act(reply, nullcontext())
            if "```" not in reply.text and reply.text.strip() and not reply.cut_off:
                fallbacks = (reply.text.strip(), *partial)  # it answered in words
        for value in () if self._transcript.answer else self._problem.expected.first(fallbacks):
            with suppress(Error):
                self._transcript.answer = (await self._repl.cite(value),)

    def _worst(self, messages: list[Message], more: int = 0) -> Usage:
        root = self._resources.root
        return root.worst(chat_request(root, [*messages, ("user", "." * more)], _LAST_REPLY))

    async def _ask(self, limit: int) -> Reply:
        resources, root = self._resources, self._resources.root
        stats = resources.turn_stats if self._is_root else Stats()
        while True:
            context = root.context
            room = context - min(limit + root.thinking, context // 4)
            self._history.fit(functools.partial(_within, root, room))
            messages, sampling = self._history.messages, self._problem.sampling
            try:
                return await converse(
                    resources.session, root, messages, limit, stats, None, sampling
                )
            except Fault as fault:
                # An overflow has taught the endpoint a smaller size to cut the history to.
                if root.context < context and _within(root, room, messages):
                    continue
                if self._is_root:
                    raise resources.session.gateway.give_up(str(fault)) from None
                raise Error(str(fault)) from None

    async def _act(self, reply: Reply, deadline: AbstractAsyncContextManager[None]) -> None:
        resources, transcript = self._resources, self._transcript
        parsed = read_reply(reply.text)
        if reply.cut_off and not parsed.kept.endswith("```"):
            parsed = replace(parsed, code="")
        turn = Turn(len(transcript.turns) + 1, parsed.kept, parsed.code)
        transcript.turns.append(turn)
        situation = {"situation": self._history.situation}
        internals.add_to_trace([(resources.predictor, situation, {"reply": turn.reply})])
        resources.on_turn(transcript, turn)
        told = [prompt.CUT_OFF if reply.cut_off else prompt.NO_CODE]
        try:
            if parsed.code:
                told = [prompt.UNFINISHED]
                result = await self._repl.run(turn, deadline)
                told = [prompt.observation(result), await self._accept(result)]
        finally:
            turn.output = prompt.paragraphs(*told, prompt.DROPPED * parsed.dropped)
            self._history.add(turn.reply, turn.output)
            if turn.output:
                resources.on_turn(transcript, turn)

    async def _accept(self, result: CodeResult) -> str:
        """Returns what is wrong with `Final`, if anything."""
        try:
            for value in map(self._problem.expected.validate, result.final):
                self._transcript.answer = (await self._repl.cite(value),)
        except Error as error:
            return str(error)
        return ""


def _within(root: Endpoint, room: int, messages: list[Message]) -> bool:
    return chat_request(root, messages, 1).tokens <= room
