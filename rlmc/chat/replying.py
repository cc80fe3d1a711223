"""One turn of a conversation is one `ask`, with the conversation as its input."""

from typing import Any

from rlmc.api.result import Result
from rlmc.api.waiting import wait
from rlmc.chat.recall import INSTRUCTION, EarlierTurns
from rlmc.errors import Refused
from rlmc.root.asking import PreparedAsk
from rlmc.root.conversation import Problem
from rlmc.root.finals import AnswerType
from rlmc.root.predictor import TurnPrompt
from rlmc.root.resources import OnTurn
from rlmc.store.entries import Id
from rlmc.store.local import LocalBackend
from rlmc.store.source import StoreSource

LIMITS = {"max_iterations": 8, "max_subcalls": 40, "max_subcall_chars": 200_000}
SECONDS = 90


def answer(
    local: LocalBackend,
    message: Id,
    seconds: float | None,
    on_turn: OnTurn | None,
    options: dict[str, Any],
) -> Result:
    given = {name: value for name, value in options.items() if value is not None}
    earlier = EarlierTurns(local, message)
    chosen: dict[str, Any] = {**LIMITS, "root": TurnPrompt(INSTRUCTION), **given}
    problem = Problem(
        earlier.question(), {"": StoreSource(local)}, AnswerType(str), earlier.shape()
    )
    prepared = PreparedAsk(problem, chosen, on_turn, "chat")
    resources, tools = prepared.resources, earlier.tools()
    for name in tools.keys() & resources.tools.keys():
        raise Refused(f"A conversation has its own tool called {name!r}. Give yours another name.")
    resources.tools = {**tools, **resources.tools}
    resources.limit_seconds(SECONDS if seconds is None else seconds)
    local.catch_up()  # now, so that a backlog does not use up the model's time
    return wait(resources.session, prepared.answer)
