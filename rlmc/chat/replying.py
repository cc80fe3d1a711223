"""One turn of a conversation is one `ask`, with the conversation as its input."""

from typing import Any

from rlmc.api.result import Result
from rlmc.api.waiting import wait
from rlmc.chat.recall import INSTRUCTION, Recall
from rlmc.errors import Refused
from rlmc.root.asking import Inquiry
from rlmc.root.conversation import Brief
from rlmc.root.finals import Expected
from rlmc.root.module import Root
from rlmc.root.tree import Watch
from rlmc.store.entries import Id
from rlmc.store.local import Local
from rlmc.store.source import StoreSource

LIMITS = {"max_iterations": 8, "max_subcalls": 40, "max_subcall_chars": 200_000}
SECONDS = 90


def answer(
    local: Local, message: Id, seconds: float | None, watch: Watch | None, options: dict[str, Any]
) -> Result:
    given = {name: value for name, value in options.items() if value is not None}
    recall = Recall(local, message)
    chosen: dict[str, Any] = {**LIMITS, "root": _root(), **given}
    brief = Brief(recall.question(), {"": StoreSource(local)}, Expected(str), recall.shape())
    inquiry = Inquiry(brief, watch, **chosen)
    tree, tools = inquiry.tree, recall.tools()
    for name in tools.keys() & tree.tools.keys():
        raise Refused(f"A conversation has its own tool called {name!r}. Give yours another name.")
    tree.tools = {**tools, **tree.tools}
    tree.session.journal.kind = "chat"
    tree.limit_seconds(SECONDS if seconds is None else seconds)
    local.catch_up()  # now, so that a backlog does not use up the model's time
    return wait(tree.session, inquiry.answer)


def _root() -> Root:
    root = Root()
    root.turn.signature = root.turn.signature.with_instructions(INSTRUCTION)
    return root
