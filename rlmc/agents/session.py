"""One sandbox and one budget, which last through all of an agent's tool calls.

Each call is a run of its own on rlmc's event loop, so it can be cancelled and recorded by itself.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlmc.agents.folders import Folders
from rlmc.api.result import Result, shortfall
from rlmc.api.waiting import await_
from rlmc.errors import Error, Refused
from rlmc.ir.quotes import Quote
from rlmc.ir.values import encode
from rlmc.notices import notes_to
from rlmc.phrases import clipped, counted
from rlmc.root import prompt, saved
from rlmc.root.cached_queries import describe_cached
from rlmc.root.conversation import solve_child
from rlmc.root.exporting import check_path, write_value
from rlmc.root.guide import ADVICE
from rlmc.root.output import clip
from rlmc.root.prompt import paragraphs
from rlmc.root.repl import Repl
from rlmc.root.resources import Resources
from rlmc.root.shape import describe
from rlmc.root.transcript import Transcript, Turn
from rlmc.root.workspace import Workspace
from rlmc.runtime import loop
from rlmc.runtime.accounts import CAPS
from rlmc.sources.source import Source

_TURNS = (
    "Each call of `python` is one turn in a sandbox. Assign `Final = value` to have `save` write "
    "that value, or the code that computed it, to a file. `Final` is echoed, so do not print it."
)
_FINAL_SHOWN, _PROGRAM_SHOWN = 2000, 4000


@dataclass
class _Opening:
    """What was bound to `P`, and when."""

    inputs: Mapping[str, Source] = field(default_factory=dict)
    shown: str = ""
    first_turn: int = 0
    """Turns before this one ran on an input that has since been replaced."""
    stamps: object = None


class AgentSession:
    """Its methods may be awaited on any loop. Each gives text for the agent, or raises Error."""

    def __init__(self, folders: Folders, options: Mapping[str, Any]) -> None:
        self.folders, self._options = folders, dict(options)
        self._quotes: dict[Quote, None] = {}
        first = self._new_run()
        # The default cap is made for each run, so the first run's must serve them all.
        self._options["budget"] = first.session.budgets[-1]
        self.guide = f"{ADVICE}\n\n{prompt.guide(first, _TURNS)}"
        self._one_at_a_time, self._closing = asyncio.Lock(), AsyncExitStack()
        self._workspace: Workspace | None = None
        self._opening, self._turns = _Opening(), list[Turn]()
        self._final: tuple[Any, int] | None = None
        """The last answer, and how many turns led to it."""
        self._running: Resources | None = None
        self._closed = False

    def progress(self) -> str:
        if not (run := self._running):
            return "Waiting"
        rows = "{:,} of about {:,} rows, ".format(*run.query.progress()) if run.query else ""
        return f"{rows}{run.session.ledger.spent}"

    async def open(self, path: str, name: str, options: Mapping[str, Any]) -> str:
        async def work(run: Resources) -> str:
            old, session = self._opening, run.session
            with notes_to([]) as notes:
                new = {name: await asyncio.to_thread(self.folders.load, path, options)}
                inputs = {**old.inputs, **new} if name and "" not in old.inputs else new
                stamps = await asyncio.to_thread(self.folders.stamps, inputs.values())
                shape = await asyncio.to_thread(describe, inputs, name)
            if self._workspace:
                await self._workspace.bind_inputs(inputs)
            else:
                opened = Workspace.open(inputs, run.tools, run.limits.turn_seconds)
                self._workspace = await self._closing.enter_async_context(opened)
            is_added = name not in old.inputs and inputs is not new
            first_turn = old.first_turn if is_added else len(self._turns)
            self._opening = _Opening(inputs, old.shown * is_added + shape, first_turn, stamps)
            answered = await asyncio.to_thread(describe_cached, session, inputs, run.aliases)
            guide = "" if old.inputs else self.guide
            return paragraphs(guide, shape, clip("\n".join(notes), 2000), answered, _status(run))

        return await self._call(work)

    async def python(self, code: str) -> str:
        return await self._call(lambda run: self._turn(run, code))

    async def save(self, word: str, value: str | None) -> str:
        async def work(run: Resources) -> str:
            path = self.folders.new_file(word)
            is_program = path.suffix == ".rlm"
            saved.check_place(path) if is_program else check_path(path)
            if value:
                await self._turn(run, f"Final = {value}")
            if not self._final:
                raise Refused(
                    "There is nothing to save. Assign Final in `python`, or give `value`."
                )
            self.folders.new_file(word)  # the turn may have taken long
            if is_program:
                return await asyncio.to_thread(self._save_program, path, self._final[1])
            count = await asyncio.to_thread(write_value, path, self._final[0])
            return f"Wrote {path}" + (
                f", with {counted(count, 'row')}." if count is not None else "."
            )

        return await self._call(work)

    def close(self) -> None:
        """Stop any call that is running, and end the sandbox."""

        async def close() -> None:
            self._closed = True
            if self._running:
                self._running.session.interrupt()
            async with self._one_at_a_time:
                await self._closing.aclose()

        loop.start(close()).result()

    def _new_run(self) -> Resources:
        run = Resources("mcp", self._options)
        run.quotes = self._quotes
        return run

    async def _call(self, work: Callable[[Resources], Awaitable[str]]) -> str:
        run = self._new_run()
        journal, said = run.session.journal, list[str]()

        async def alone() -> Result:
            try:
                async with self._one_at_a_time:
                    if self._closed or run.session.gateway.halted == "interrupt":
                        raise Refused("The call was cancelled before it began.")
                    self._running = run
                    try:
                        said.append(await work(run))
                    finally:
                        self._running = None
            except Error as error:
                if not run.transcript.stopped:
                    raise
                said.append(str(error))
            finally:
                journal.wanted &= bool(journal.query_count or run.session.ledger.spent.calls)
            return run.result()

        if (await await_(run.session, alone)).stopped:
            raise Error(*said)
        return said[0]

    async def _turn(self, run: Resources, code: str) -> str:
        if not self._workspace:
            raise Refused(f"Call `open` first, on a path in: {self.folders}")
        inputs = self._opening.inputs
        stamps = await asyncio.to_thread(self.folders.stamps, inputs.values())
        if stamps != self._opening.stamps:  # a file was edited, so copies of it are out of date
            await self._workspace.bind_inputs(inputs)
            self._opening.stamps = stamps
        turn = Turn(len(self._turns) + 1, code=code.replace("\r\n", "\n"))
        run.transcript.question = run.session.journal.title = clipped(" ".join(code.split()), 200)
        repl = Repl(self._workspace, run, run.transcript, solve_child)
        result = await repl.run_alone(turn, finish=False)
        told = [prompt.observation(result, "The code printed nothing.")]
        self._turns.append(turn)
        if "Final" in code:  # if this attempt failed, `save` must not write an older answer
            self._final = None
        if run.transcript.stopped:
            told.append(_incomplete(run.result(), await repl.define_partial()))
        elif result.final:
            run.transcript.answer, self._final = result.final, (result.final[0], len(self._turns))
            await repl.cite(result.final[0])
            told.append(f"Final is {clip(encode(result.final[0]), _FINAL_SHOWN)}")
        turn.output = paragraphs(*told, clip(_remarks(run.result()), 2000), _status(run))
        if result.error or run.transcript.stopped:
            raise Error(turn.output)
        return turn.output

    def _save_program(self, path: Path, count: int) -> str:
        opening = self._opening
        transcript = Transcript("", turns=self._turns[:count], shape=opening.shown)
        notes = saved.save(path, transcript, set(), opening.inputs, opening.first_turn)
        if not path.exists():
            raise Error(*notes)
        inputs = " ".join(f"{name}=PATH" if name else "INPUT" for name in opening.inputs)
        said = "\n".join([f"Wrote {path}. Run it with: rlmc run {path} {inputs}", *notes])
        return paragraphs(said, f"It holds:\n{clip(saved.load(path), _PROGRAM_SHOWN)}")


def _incomplete(result: Result, has_partial: bool) -> str:
    said = [f"The turn is incomplete: {shortfall(replace(result, failures=[]))}."]
    if has_partial:
        said.append(prompt.PARTIAL)
    if result.stopped in CAPS:
        said.append(
            "Go on with what you have, or ask the user to restart the server with a larger "
            "budget. Answers that were paid for are in the cache."
        )
    return " ".join(said)


def _remarks(result: Result) -> str:
    """What `ask` would tell its user, since here the agent has to pass it on."""
    remarks = [*result.notes, *(f"Approximate: {a['message']}" for a in result.approximations)]
    if citations := result.details["citations"]:
        remarks.append(f"{counted(len(citations), 'quote')} in Final checked against the input.")
    if failures := result.failures:
        remarks.append(f"{counted(len(failures), 'row')} failed. The first: {failures[0].error}")
    return "\n".join(remarks)


def _status(run: Resources) -> str:
    spent, left = run.session.ledger.spent, ", ".join(run.status())
    return " ".join([f"Spent: {spent}."] * bool(spent.calls) + [f"Left: {left}."] * bool(left))
