"""The messages of one conversation, cut down when they no longer fit."""

from collections.abc import Callable

from rlmc.models.exchange import Message
from rlmc.root.output import clip
from rlmc.sources.encoding import valid

_OLD_SIZE, _LATEST_SIZE = 200, 1000


class History:
    def __init__(self, system: str, opening: str) -> None:
        self._messages: list[Message] = [("system", system), ("user", opening)]

    @property
    def messages(self) -> list[Message]:
        return [(role, valid(text)) for role, text in self._messages]

    @property
    def situation(self) -> str:
        """What the next reply answers, as one text for an optimizer to read."""
        return "\n\n".join(text for _, text in self._messages[1:])

    def add(self, reply: str, told: str) -> None:
        self._messages += [("assistant", reply or "(no reply)"), ("user", told)]

    def tell(self, more: str) -> None:
        self._messages[-1] = ("user", f"{self._messages[-1][1]}\n\n{more}")

    def fit(self, fits: Callable[[list[Message]], bool]) -> None:
        """Shorten old outputs first, then old code, and the latest exchange last."""
        count = len(self._messages)
        old = [*range(3, count - 2, 2), *range(2, count - 2, 2)]
        latest = [count - 1, count - 2] if count > 2 else []
        for at in old + latest:
            if fits(self.messages):
                return
            role, text = self._messages[at]
            size = _LATEST_SIZE if at in latest else _OLD_SIZE
            self._messages[at] = (role, text if len(text) < 2 * size else clip(text, size))
