"""What the person who gets a sheet is told. They need not know rlmc."""

from collections.abc import Mapping
from typing import Any

from rlmc.ir.types import item_of, kind_of, members
from rlmc.ir.values import as_text
from rlmc.labels.targets import Target
from rlmc.models.forms.rows import options_of
from rlmc.phrases import headline

HOW = (
    "A computer gave the answers in {columns}. Change each wrong one, and leave the right ones as "
    "they are. Empty a cell if you cannot tell, or did not check it. Do not change the other "
    "columns or the headings."
)
_LONGEST = 1200  # characters, of a question or of its choices
_KINDS = {
    "number": "A number.",
    "date": "A date, as in 2024-12-31.",
    "list": 'A list, as in ["one", "two"]. For nothing, write [].',
    "record": "Keep the braces, the names and the quotation marks.",
}


def choices(target: Target) -> list[Any]:
    """The cells that a closed set allows."""
    return [cell_of(value) for value in options_of(target.output).values() if value is not None]


def cell_of(label: Any) -> Any:
    """TRUE and FALSE would be translated by a spreadsheet in another language."""
    return ("yes" if label else "no") if isinstance(label, bool) else label


def paragraphs(labels: Mapping[str, Target]) -> list[str]:
    found = [HOW.format(columns=" and ".join(f'"{name}"' for name in labels))]
    for name, target in labels.items():
        question = headline(target.task.instruction, _LONGEST)
        found.append(f"{name}: {question}\n{headline(_allowed(target), _LONGEST)}".strip())
    return found


def _allowed(target: Target) -> str:
    output, kind = target.output, kind_of(target.output.type)
    if closed := choices(target):
        allowed = f"One of: {', '.join(map(as_text, closed))}."
    else:
        allowed = _KINDS.get(kind, "")
    if kind == "list" and (items := members(item_of(output.type))):
        allowed += f" Choose from: {', '.join(map(as_text, items))}."
    return f"{allowed} {output.schema.get('description', '')}"
