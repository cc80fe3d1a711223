"""Run a model's code within a run's limits, for `ask`, chat, saved programs and agents alike."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from rlmc.errors import Error
from rlmc.ir.quotes import Quote, inside
from rlmc.root.citations import cite
from rlmc.root.output import clip
from rlmc.root.prompt import UNFINISHED
from rlmc.root.resources import Resources
from rlmc.root.subcalls import Solve, Subcalls
from rlmc.root.transcript import Transcript, Turn
from rlmc.root.workspace import CodeResult, Workspace
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Failure


class Repl:
    """A workspace may outlast it: each of an agent's calls is a run, with a Repl of its own."""

    def __init__(
        self, workspace: Workspace, resources: Resources, transcript: Transcript, solve: Solve
    ) -> None:
        self._workspace, self.resources, self.transcript = workspace, resources, transcript
        self.subcalls = Subcalls(resources, transcript, solve)

    async def run(
        self, turn: Turn, deadline: AbstractAsyncContextManager[None], finish: bool = True
    ) -> CodeResult:
        """Pass on to the user the code's caveats, and the failed calls that it caught.

        Raises Stop if the run is halted or the deadline passes, which undoes the code.
        """
        resources, gateway = self.resources, self.resources.session.gateway
        async with gateway.until_halted(), deadline:
            result = await self._workspace.run(turn.code, self.subcalls, finish)
        turn.reached = result.reached
        resources.failures += [
            Failure({"prompt": clip(call.prompt, 500)}, "rlm", str(error), tolerated=True)
            for call, error in result.failed.items()
        ]
        for caveat in result.caveats:
            resources.caveats[caveat] = None
            gateway.note(f"Caveat: {caveat}")
        return result

    async def run_alone(self, turn: Turn, finish: bool = True) -> CodeResult:
        """The one turn of a run with no root model. The transcript says if a limit stopped it."""
        self.transcript.turns.append(turn)
        try:
            async with self.resources.counting_subcalls():
                result = await self.run(turn, nullcontext(), finish)
        except Stop as stop:
            result, self.subcalls.stopped = CodeResult(error=UNFINISHED), stop.reason
        if self.subcalls.stopped:
            self.transcript.stopped = self.resources.reason(self.subcalls.stopped)
        return result

    async def define_partial(self) -> bool:
        """Put what a stopped query had found in the variable `partial`, if one was stopped."""
        for value in self.subcalls.partial:
            await self._workspace.define("partial", value)
        return bool(self.subcalls.partial)

    async def cite(self, value: Any) -> Any:
        """The answer, with its quotes placed. Raises Error if a typed one is made up."""
        resources, is_root = self.resources, self.transcript.is_root
        known = list(resources.quotes) if is_root else []
        cited = await asyncio.to_thread(cite, value, self._workspace.inputs, known)
        missing = ", ".join(f"{quote.text!r:.100}" for quote in cited.missing[:5])
        if {*cited.missing} & {*inside(value, Quote)}:
            raise Error(
                f"Final holds a quote that is not in the input: {missing}. Copy it exactly."
            )
        if is_root and not resources.is_chat:  # a reply may quote anything
            resources.citations = cited.citations
            if missing:
                resources.session.gateway.note(f"Quoted, but not found in the input: {missing}")
        return cited.value
