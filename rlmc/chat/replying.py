"""One turn of a conversation is one `ask`, with the conversation as its input."""

from typing import Any

from rlmc.api.result import Result
from rlmc.chat.recall import INSTRUCTION, EarlierTurns
from rlmc.errors import Refused
from rlmc.root.asking import PreparedAsk
from rlmc.root.predictor import TurnPrompt
from rlmc.root.resources import OnTurn
from rlmc.store.entries import Id
from rlmc.store.local import LocalBackend
from rlmc.store.source import StoreSource


def answer(
    local: LocalBackend,
    message: Id,
    seconds: float,
    on_turn: OnTurn | None,
    options: dict[str, Any],
) -> Result:
    earlier, inputs = EarlierTurns(local, message), {"": StoreSource(local)}
    chosen = {"root": TurnPrompt(INSTRUCTION), **options}
    prepared = PreparedAsk(
        earlier.question(), inputs, str, chosen, on_turn, "chat", earlier.shape()
    )
    resources, tools = prepared.resources, earlier.tools()
    for name in tools.keys() & resources.tools.keys():
        raise Refused(f"A conversation has its own tool called {name!r}. Give yours another name.")
    resources.tools = {**tools, **resources.tools}
    resources.limit_seconds(seconds)
    local.catch_up()  # now, so that a backlog does not use up the model's time
    return prepared.wait()
