"""`rlmc.ask`."""

import asyncio
from collections.abc import Mapping
from typing import Any, Unpack

from rlmc.api.result import Result
from rlmc.api.waiting import await_, wait
from rlmc.errors import Refused
from rlmc.inputs import bind
from rlmc.root import saved
from rlmc.root.conversation import Problem, solve
from rlmc.root.finals import AnswerType
from rlmc.root.resources import OnTurn, Resources
from rlmc.runtime.ledger import Stop
from rlmc.runtime.options import AskOptions, lists_options


@lists_options("ask")
def ask(question: str, P: Any, *, returns: Any = None, **options: Unpack[AskOptions]) -> Result:
    """Have a root model answer `question` by writing programs over `P`, which it never reads whole.

    Args:
        question: what to find out.
        P: the input, as for `run`.
        returns: the answer's type: anything that pydantic validates.

    >>> import rlmc
    >>> from rlmc.testing import fake_model
    >>> model = fake_model({"errors?": "```python\\nFinal = P.grep('ERROR').count()\\n```"})
    >>> rlmc.ask("How many errors?", "ERROR disk\\nINFO up\\nERROR fan", model=model).value
    2
    """
    prepared = PreparedAsk(Problem(question, bind(P), AnswerType(returns)), options)
    return wait(prepared.resources.session, prepared.answer)


@lists_options("ask")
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
    prepared = PreparedAsk(problem, options)
    return await await_(prepared.resources.session, prepared.answer)


class PreparedAsk:
    """One question. Make it in the caller's thread, and run `answer` inside its session."""

    def __init__(
        self,
        problem: Problem,
        options: Mapping[str, Any],
        on_turn: OnTurn | None = None,
        command: str = "ask",
    ) -> None:
        if not (isinstance(problem.question, str) and problem.question.strip()):
            raise Refused(f"The question is some text, not {problem.question!r:.100}.")
        self._problem, self.resources = problem, Resources(command, options, on_turn)
        self._save = saved.check_place(save) if (save := options.get("save")) else None
        self.resources.require_root_model()
        self.resources.transcript.question = self.resources.session.journal.title = problem.question

    async def answer(self) -> Result:
        resources, transcript = self.resources, self.resources.transcript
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
            tools, inputs = resources.tools.keys(), self._problem.inputs
            for note in await asyncio.to_thread(saved.save, self._save, transcript, tools, inputs):
                resources.session.gateway.note(note)
        return resources.result()
