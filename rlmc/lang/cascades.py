"""Check the options that make an operator a cascade."""

from typing import Any

from rlmc.errors import Refused
from rlmc.ir.nodes import Semantic
from rlmc.ir.tasks import Cascade
from rlmc.ir.types import kind_of


def make_cascade(node: Semantic, cheap: Any, **figures: float | None) -> Cascade:
    """`figures` are accuracy, precision, recall and confidence."""
    for name, value in figures.items():
        if value is not None:
            share_of(name, value)
    cascade = Cascade(cheap or None, **figures)
    if not cascade.targets:
        raise Refused("A cascade needs a target: accuracy=0.95, or precision and recall.")
    if not node.is_overridable:
        raise Refused(f"A cascade works on filter_llm, map_llm and join_llm, not {node.name}.")
    if len(node.task.outputs) > 1:
        raise Refused("A cascade decides one output. Give each output a map_llm of its own.")
    if cascade.accuracy and len(cascade.targets) > 1:
        raise Refused("A cascade's target is accuracy, or precision and recall, but not both.")
    if not cascade.accuracy and kind_of(node.task.outputs[0].type) != "bool":
        raise Refused("Precision and recall are for yes-or-no answers. For labels, use accuracy.")
    return cascade


def share_of(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 1:
        raise Refused(f"{name} is a number between 0 and 1, such as 0.95, not {value!r}.")
    if value == 1:
        way = f"Leave {name} out, and it is 1." if name in ("precision", "recall") else ""
        raise Refused(
            f"No sample can promise {name}=1: only asking the main model about every row can. "
            f"{way or 'Ask for less, such as 0.99, or run the program exactly.'}"
        )
    return float(value)
