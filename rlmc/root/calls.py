"""What `rlm(...)` asks for."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Error
from rlmc.ir.values import encode
from rlmc.root.annotations import read_annotation
from rlmc.root.output import clip

_MOST_SAMPLES = 100


@dataclass(frozen=True)
class ModelCall:
    """Equal calls share one answer."""

    prompt: str
    sample: int = 0
    """Counts from 1 among independent answers to one prompt."""
    child: str = ""
    """Tells `context` and `returns` apart, which need not be hashable. Empty for a plain prompt."""
    context: Any = field(default=None, compare=False)
    returns: Any = field(default=None, compare=False)

    @property
    def sampling(self) -> dict[str, Any]:
        return {"temperature": 1.0, "rollout_id": self.sample} if self.sample else {}

    @property
    def size(self) -> int:
        return len(self.prompt) + len(self.context if isinstance(self.context, str) else self.child)

    def as_child(self) -> "ModelCall":
        """The same request, for a prompt that is too long to be sent."""
        question = (
            "P is a prompt that is too long for any model to read at once. Do what it asks, and "
            f"make Final the reply. It reads:\n{clip(self.prompt, 2000)}"
        )
        return ModelCall(question, self.sample, "itself", self.prompt)

    def reply(self, final: Any) -> Any:
        """A child's answer as its parent's code gets it: text, unless it asked for a type."""
        if self.returns is None and not isinstance(final, str):
            return encode(final)
        return final


def read_calls(
    prompt: Any, context: Any, returns: Any, samples: Any
) -> tuple[list[ModelCall], Callable[[list[Any]], Any]]:
    """The calls, and a function that gives their answers the shape that the code expects."""
    prompts = prompt if isinstance(prompt, list | tuple) else [prompt]
    if not all(isinstance(each, str) and each.strip() for each in prompts):
        raise Error(f"rlm takes a prompt that is not empty, or a list of them, not {prompt!r:.80}.")
    if samples is not None and not (type(samples) is int and 1 <= samples <= _MOST_SAMPLES):
        raise Error(f"samples is a whole number from 1 to {_MOST_SAMPLES}, not {samples!r:.80}.")
    if context is None and returns is not None:
        raise Error("returns= goes with context=. For typed answers to many items, use map_llm.")
    if context is not None and not isinstance(context, str | list | tuple | dict):
        raise Error(f"context= takes a string, a list or a dict of them, not {context!r:.80}.")
    child = "" if context is None else repr((context, returns))
    annotation = returns and read_annotation(*returns)
    numbers = range(1, samples + 1) if samples else [0]
    calls = [ModelCall(each, n, child, context, annotation) for each in prompts for n in numbers]

    def shape(answers: list[Any]) -> Any:
        if samples:
            answers = [answers[at : at + samples] for at in range(0, len(answers), samples)]
        return answers if prompts is prompt else answers[0]

    return calls, shape
