"""Which column of a table labels which output, and each label in its output's type."""

import contextlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from rlmc.ir.nodes import Outputs, walk
from rlmc.ir.quotes import as_words
from rlmc.ir.tasks import TYPED_KINDS, Output, Task, as_asked
from rlmc.ir.types import kind_of
from rlmc.ir.values import encode, jsonable
from rlmc.models.forms.rows import options_of
from rlmc.planner.encoders import is_blank

if TYPE_CHECKING:
    from rlmc.labels.table import LabelledTable


@dataclass(frozen=True)
class Target:
    """An output that can have labels."""

    name: str
    task: Task
    output: Output
    is_correctable: bool


def targets_of(outputs: Outputs) -> dict[str, Target]:
    """An output goes by its own name. A verdict, which has none, goes by its operator's."""
    nodes = walk(*outputs.values())
    found = [(node, task, each) for node in nodes for task in node.tasks for each in task.outputs]
    names = [output.name if task.kind in TYPED_KINDS else task.name for _, task, output in found]
    uses, targets = Counter(names), {}
    for short, (node, task, output) in zip(names, found, strict=True):
        name = short if uses[short] == 1 else f"{task.name}.{output.name}"
        targets[name] = Target(name, task, output, node.is_overridable and not task.is_derived)
    return targets


def label_columns(targets: Mapping[str, Target]) -> dict[str, list[str]]:
    """The names that each target's column may have. None is that of the operator's own input."""
    uses, found = Counter(target.output.name for target in targets.values()), {}
    for name, target in targets.items():
        output, inputs = target.output.name, as_asked([target.task]).inputs
        names = [name, *[output] * (uses[output] == 1), f"{target.task.name}.{output}"]
        found[name] = [each for each in dict.fromkeys(names) if each not in inputs]
    return found


def labelled_in(targets: Mapping[str, Target], columns: Collection[str]) -> dict[str, str]:
    """The column of each target that has one."""
    found = {
        name: next((each for each in names if each in columns), "")
        for name, names in label_columns(targets).items()
    }
    return {name: column for name, column in found.items() if column}


def own_column(task: Task, name: str) -> str:
    """For an input as this operator reads it, where the plain name would mean something else."""
    return f"{name} (for {task.name})"


def input_column(task: Task, name: str, columns: Collection[str]) -> str:
    """Where a table with these columns has an operator's input."""
    return own if (own := own_column(task, name)) in columns else name


def label_at(table: "LabelledTable", position: int, column: str, output: Output) -> Any:
    """A JSON value, or None for an empty cell. Raises ValueError if it is not of the type."""
    value, cell = table.rows[position][column], table.cells[position][column]
    # 1.50 is a number to the table's reader, but as text it must keep its zero.
    first = [cell, value] if kind_of(output.type) == "text" else [value, cell]
    for reading in first:
        with contextlib.suppress(ValueError):
            return label_of(jsonable(reading), output)
    cells = table.column(column)
    keys = set(cells.keys_of_cell(cell))
    readings = [v for v in options_of(output).values() if keys & set(cells.keys_of_value(v))]
    for meaning in () if readings else cells.meanings(cell):
        readings.append(meaning.isoformat() if isinstance(meaning, datetime) else f"{meaning:f}")
    if len(readings) > 1:
        raise ValueError(f"It could mean {' or '.join(map(str, readings))}: write one of those.")
    return label_of(readings[0] if readings else jsonable(cell), output)


def label_of(cell: Any, output: Output) -> Any:
    """The same, for a JSON value."""
    if is_blank(cell):
        return None
    for reading in _readings(cell, output):
        with contextlib.suppress(ValueError):
            return jsonable(as_words(output.validate(reading)))
    raise ValueError


def _readings(cell: Any, output: Output) -> Iterator[Any]:
    """A spreadsheet changes a label's case, takes it for a number, or holds a list as text."""
    text = cell.strip() if isinstance(cell, str) else encode(cell)
    yield from (cell, text)
    alike = [v for word, v in options_of(output).items() if word.casefold() == text.casefold()]
    yield from alike[: len(alike) == 1]
    with contextlib.suppress(ValueError, RecursionError):
        yield json.loads(text)
