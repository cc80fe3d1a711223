"""The record of a conversation, in a bounded size."""

from dataclasses import dataclass, field
from typing import Any

from rlmc.root.output import clip

_MOST_CHILDREN = 20  # for each turn
_CHILD_TEXT = 1500


@dataclass
class Turn:
    number: int
    reply: str = ""
    code: str = ""
    output: str = ""
    """All that the model was told about its code."""
    reached: float = 0
    """See `CodeResult.reached`."""
    children: list["Transcript"] = field(default_factory=list)


@dataclass
class Transcript:
    question: str
    path: tuple[int, ...] = ()
    """Empty for the root, (2,) for its second child, and so on."""
    turns: list[Turn] = field(default_factory=list)
    answer: tuple[Any, ...] = ()
    """Holds the answer, if there is one."""
    stopped: str | None = None
    shape: str = ""
    """What the model was told about its input."""

    @property
    def is_root(self) -> bool:
        return not self.path

    @property
    def children(self) -> list["Transcript"]:
        return [child for turn in self.turns for child in turn.children]

    @property
    def descendants(self) -> int:
        return sum(1 + child.descendants for child in self.children)

    def child(self, question: str) -> "Transcript":
        child = Transcript(question, (*self.path, len(self.children) + 1))
        self.turns[-1].children.append(child)
        return child

    def as_json(self) -> dict[str, Any]:
        most = _CHILD_TEXT if self.path else 12_000
        shown = _MOST_CHILDREN // (1 + 3 * len(self.path))
        turns = [
            {
                "code": clip(turn.code, most),
                "output": clip(turn.output, most),
                "children": [child.as_json() for child in turn.children[:shown]],
                "children_left_out": len(turn.children[shown:]),
            }
            for turn in self.turns
        ]
        answer = clip(str(self.answer[0]), _CHILD_TEXT) if self.answer else None
        question = clip(self.question, most)
        return {"question": question, "turns": turns, "answer": answer, "stopped": self.stopped}
