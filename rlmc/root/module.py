"""`rlmc.Root`."""

from collections.abc import Callable
from typing import Any

import dspy

from rlmc.root.asking import aask, ask
from rlmc.root.predictor import TurnPrompt
from rlmc.runtime.notices import ShownNotices


class Root(TurnPrompt):
    """`ask` as a DSPy module, whose one predictor, `turn`, optimizers can tune.

    Args:
        **options: those of `ask`.

    >>> import rlmc
    >>> from rlmc.testing import fake_model
    >>> model = fake_model({"How many words?": "```python\\nFinal = len(P.split())\\n```"})
    >>> rlmc.Root(model=model)(question="How many words?", P="one two three").value
    3
    """

    def __init__(self, **options: Any) -> None:
        super().__init__()
        # DSPy searches attributes for predictors and deep-copies them, but not inside a closure.
        self._options: Callable[[], dict[str, Any]] = lambda: options
        self._said = ShownNotices()

    def forward(self, question: str, P: Any) -> Any:
        return dspy.Prediction(value=ask(question, P, root=self, **self._options()).value)

    async def aforward(self, question: str, P: Any) -> Any:
        return dspy.Prediction(value=(await aask(question, P, root=self, **self._options())).value)
