"""The root model's instruction as a DSPy module."""

from collections.abc import Callable
from typing import Any

import dspy

from rlmc.root.prompt import INSTRUCTION
from rlmc.runtime.notices import Said


class Root(dspy.Module):  # type: ignore[misc]
    """`Root(**options)(question=..., P=...)` is `ask` in a form that optimizers can tune.

    Its one predictor is never called. It holds the instruction and demos that each turn sends.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        fields = {
            "situation": (str, dspy.InputField(desc="the input's shape, the question, past turns")),
            "reply": (str, dspy.OutputField(desc="a brief thought, then one block of Python")),
        }
        self.turn = dspy.Predict(dspy.make_signature(fields, INSTRUCTION))
        # In a function, the options are neither searched for predictors nor copied with the module.
        self._options: Callable[[], dict[str, Any]] = lambda: options
        self._said = Said()

    def forward(self, question: str, P: Any) -> Any:
        from rlmc.root.asking import ask

        return dspy.Prediction(value=ask(question, P, root=self, **self._options()).value)

    async def aforward(self, question: str, P: Any) -> Any:
        from rlmc.root.asking import aask

        return dspy.Prediction(value=(await aask(question, P, root=self, **self._options())).value)
