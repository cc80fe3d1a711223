"""The part of a root model's prompt that optimizers may change."""

import dspy

from rlmc.root.guide import ADVICE

INSTRUCTION = f"""\
You answer a question about an input that is too large to read. It is in the variable P, and you \
work on it by writing Python, one turn at a time.

{ADVICE}"""


class TurnPrompt(dspy.Module):  # type: ignore[misc]
    """Its predictor is never called. It holds the instruction and demos that each turn sends."""

    def __init__(self, instruction: str = INSTRUCTION) -> None:
        super().__init__()
        fields = {
            "situation": (str, dspy.InputField(desc="the input's shape, the question, past turns")),
            "reply": (str, dspy.OutputField(desc="a brief thought, then one block of Python")),
        }
        self.turn = dspy.Predict(dspy.make_signature(fields, instruction))
