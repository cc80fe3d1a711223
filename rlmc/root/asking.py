"""`rlmc.ask`."""

import asyncio
import keyword
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, Unpack

from rlmc.api.result import Result
from rlmc.api.waiting import await_, wait
from rlmc.errors import Refused, unknown
from rlmc.root import saved
from rlmc.root.conversation import Brief, solve
from rlmc.root.finals import Expected
from rlmc.root.limits import Limits
from rlmc.root.module import Root
from rlmc.root.transcript import Transcript
from rlmc.root.tree import Tree, Watch
from rlmc.root.workspace import NAMES, Tool
from rlmc.runtime.ledger import Stop
from rlmc.runtime.session import Options, Session
from rlmc.sources.inputs import bind

Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any] | Tool]


class AskOptions(Options, total=False):
    root_model: Any
    """The model that writes the code. By default it is `model`, which reads for it."""
    root: Root | None
    """A tuned instruction."""
    tools: Tools | None
    """Functions that the code may call. They run in this process."""
    save: str | os.PathLike[str] | None
    """A .rlm file for the code that produced the answer."""
    max_iterations: int | None
    max_depth: int | None
    max_subcalls: int | None
    max_subcall_chars: int | None
    turn_seconds: float | None


def ask(question: str, P: Any, *, returns: Any = None, **options: Unpack[AskOptions]) -> Result:
    """Have a root model answer `question` by writing programs over `P`, which it never reads whole.

    `returns` is the answer's type: anything that pydantic validates.
    """
    inquiry = Inquiry(Brief(question, bind(P), Expected(returns)), **options)
    return wait(inquiry.tree.session, inquiry.answer)


async def aask(
    question: str, P: Any, *, returns: Any = None, **options: Unpack[AskOptions]
) -> Result:
    """`ask`, without blocking the caller's event loop."""
    brief = Brief(question, await asyncio.to_thread(bind, P), Expected(returns))
    inquiry = Inquiry(brief, **options)
    return await await_(inquiry.tree.session, inquiry.answer)


class Inquiry:
    """One question. Make it in the caller's thread, and run `answer` inside its session."""

    def __init__(
        self, brief: Brief, watch: Watch | None = None, **options: Unpack[AskOptions]
    ) -> None:
        if not (isinstance(brief.question, str) and brief.question.strip()):
            raise Refused(f"The question is some text, not {brief.question!r:.100}.")
        self._brief, self.tree = brief, plant(options, watch)
        self._save = saved.check_place(save) if (save := options.get("save")) else None
        self.tree.require_a_writer()
        self.tree.session.journal.kind, self.tree.session.journal.title = "ask", brief.question

    async def answer(self) -> Result:
        tree, transcript = self.tree, Transcript(self._brief.question)
        try:
            await tree.prepare()
        except Stop as stop:
            transcript.stopped = stop.reason
        else:
            await solve(tree, self._brief, transcript)
        if self._save and transcript.stopped:
            tree.session.gateway.note(f"{self._save} was not written, as the answer is incomplete.")
        elif self._save:
            turns = [(turn.code, turn.reached) for turn in transcript.turns]
            notes = saved.save(self._save, self._brief.question, turns, tree.tools.keys())
            for note in notes:
                tree.session.gateway.note(note)
        return tree.result(transcript)


def plant(options: AskOptions, watch: Watch | None) -> Tree:
    if "returns" in options:
        raise Refused("returns goes with ask. A saved program or a chat's reply takes none.")
    for name in options.keys() - AskOptions.__annotations__.keys():
        raise Refused(unknown("option", name, ["returns", *AskOptions.__annotations__]))
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    for name in given.keys() & {"within", "sample"}:
        raise Refused(f"{name} is for a program that you wrote. A root model's queries are exact.")
    limits = Limits(
        **{each.name: given[each.name] for each in fields(Limits) if each.name in given}
    )
    root = given.get("root") or Root()
    if not isinstance(root, Root):
        raise Refused(f"root is an rlmc.Root. To name a model, use root_model={root!r:.100}.")
    session = Session(**{key: given[key] for key in Options.__annotations__ if key in given})
    root_model = given.get("root_model") or root.turn.lm
    # Someone who names only a root model has named no other that could read.
    session.model = session.model or root_model
    aliases, tools = list(given.get("models", ())), _tools(given.get("tools", ()))
    return Tree(session, root_model, root.turn, limits, tools, aliases, watch or (lambda *_: None))


def _tools(given: Tools) -> dict[str, Tool]:
    if callable(given) or not isinstance(given, Iterable):
        raise Refused("tools is a list of functions, or a dict from names to functions.")
    pairs = (
        list(given.items())
        if isinstance(given, Mapping)
        else [(getattr(function, "__name__", ""), function) for function in given]
    )
    tools: dict[str, Tool] = {}
    for name, function in pairs:
        if not (callable(function) or isinstance(function, Tool)):
            raise Refused(f"A tool is a function, not {function!r:.100}.")
        is_name = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not is_name or name.startswith("_") or name in (*NAMES, *tools):
            raise Refused(f"A tool cannot be called {name!r}. Name it, as in tools={{'find': f}}.")
        tools[name] = function if isinstance(function, Tool) else Tool(function)
    return tools
