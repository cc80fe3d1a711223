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
from rlmc.inputs import bind
from rlmc.root import saved
from rlmc.root.conversation import Problem, solve
from rlmc.root.finals import AnswerType
from rlmc.root.limits import Limits
from rlmc.root.predictor import TurnPrompt
from rlmc.root.resources import OnTurn, Resources
from rlmc.root.transcript import Transcript
from rlmc.root.workspace import NAMES, Tool
from rlmc.runtime.ledger import Stop
from rlmc.runtime.session import Options, Session

Tools = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any] | Tool]


class AskOptions(Options, total=False):
    root_model: Any
    """The model that writes the code. By default it is `model`, which reads for it."""
    root: TurnPrompt | None
    """An `rlmc.Root`, for its tuned instruction."""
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

    Args:
        question: what to find out.
        P: the input, as for `run`.
        returns: the answer's type: anything that pydantic validates.
        **options: those of `run`, and `root_model`, `root`, `tools`, `save`, `max_iterations`,
            `max_depth`, `max_subcalls`, `max_subcall_chars` and `turn_seconds`.

    >>> import rlmc
    >>> from rlmc.testing import fake_model
    >>> model = fake_model({"errors?": "```python\\nFinal = P.grep('ERROR').count()\\n```"})
    >>> rlmc.ask("How many errors?", "ERROR disk\\nINFO up\\nERROR fan", model=model).value
    2
    """
    prepared = PreparedAsk(Problem(question, bind(P), AnswerType(returns)), **options)
    return wait(prepared.resources.session, prepared.answer)


async def aask(
    question: str, P: Any, *, returns: Any = None, **options: Unpack[AskOptions]
) -> Result:
    """`ask`, without blocking the caller's event loop.

    >>> import asyncio, rlmc
    >>> from rlmc.testing import fake_model
    >>> model = fake_model({"How many words?": "```python\\nFinal = len(P.split())\\n```"})
    >>> asyncio.run(rlmc.aask("How many words?", "one two three", model=model)).value
    3
    """
    problem = Problem(question, await asyncio.to_thread(bind, P), AnswerType(returns))
    prepared = PreparedAsk(problem, **options)
    return await await_(prepared.resources.session, prepared.answer)


class PreparedAsk:
    """One question. Make it in the caller's thread, and run `answer` inside its session."""

    def __init__(
        self, problem: Problem, on_turn: OnTurn | None = None, **options: Unpack[AskOptions]
    ) -> None:
        if not (isinstance(problem.question, str) and problem.question.strip()):
            raise Refused(f"The question is some text, not {problem.question!r:.100}.")
        self._problem, self.resources = problem, resources_for(options, on_turn)
        self._save = saved.check_place(save) if (save := options.get("save")) else None
        self.resources.require_root_model()
        self.resources.session.journal.kind, self.resources.session.journal.title = (
            "ask",
            problem.question,
        )

    async def answer(self) -> Result:
        resources, transcript = self.resources, Transcript(self._problem.question)
        try:
            await resources.prepare()
        except Stop as stop:
            transcript.stopped = stop.reason
        else:
            await solve(resources, self._problem, transcript)
        if self._save and transcript.stopped:
            resources.session.gateway.note(
                f"{self._save} was not written, as the answer is incomplete."
            )
        elif self._save:
            turns = [(turn.code, turn.reached) for turn in transcript.turns]
            notes = saved.save(self._save, self._problem.question, turns, resources.tools.keys())
            for note in notes:
                resources.session.gateway.note(note)
        return resources.result(transcript)


def resources_for(options: AskOptions, on_turn: OnTurn | None = None) -> Resources:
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
    root = given.get("root") or TurnPrompt()
    if not isinstance(root, TurnPrompt):
        raise Refused(f"root is an rlmc.Root. To name a model, use root_model={root!r:.100}.")
    session = Session(**{key: given[key] for key in Options.__annotations__ if key in given})
    root_model = given.get("root_model") or root.turn.lm
    # A root model that is named alone answers the subcalls too.
    session.model = session.model or root_model
    aliases, tools = list(given.get("models", ())), _tools(given.get("tools", ()))
    return Resources(
        session, root_model, root.turn, limits, tools, aliases, on_turn or (lambda *_: None)
    )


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
