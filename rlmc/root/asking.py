"""`rlmc.ask`."""

import asyncio
from collections.abc import Mapping
from typing import Any, Unpack

from rlmc.api.result import Result
from rlmc.api.waiting import await_, wait
from rlmc.errors import Refused
from rlmc.inputs import bind
from rlmc.root import saved
from rlmc.root.answer_type import AnswerType
from rlmc.root.conversation import Problem, solve
from rlmc.root.resources import OnTurn, Resources
from rlmc.runtime.ledger import Stop
from rlmc.runtime.options import AskOptions, lists_options
from rlmc.sources.source import Source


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
    return PreparedAsk(question, bind(P), returns, options).wait()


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
    prepared = PreparedAsk(question, await asyncio.to_thread(bind, P), returns, options)
    return await await_(prepared.resources.session, prepared.answer)


class PreparedAsk:
    """One question, from the API, a chat or the command line. Make it in the caller's thread."""

    def __init__(
        self,
        question: str,
        inputs: Mapping[str, Source],
        returns: Any,
        options: Mapping[str, Any],
        on_turn: OnTurn | None = None,
        command: str = "ask",
        shape: str | None = None,
    ) -> None:
        self._problem = Problem(question, inputs, AnswerType(returns), shape)
        if not (isinstance(question, str) and question.strip()):
            raise Refused(f"The question is some text, not {question!r:.100}.")
        self.resources = Resources(command, options, on_turn)
        self._save = saved.check_place(save) if (save := options.get("save")) else None
        self.resources.require_root_model()
        self.resources.transcript.question = self.resources.session.journal.title = question

    def wait(self) -> Result:
        """Answer it from a plain thread. Raises Interrupted on Ctrl-C."""
        return wait(self.resources.session, self.answer)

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
