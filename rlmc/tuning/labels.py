"""Read a labelled table: which column labels which output, and each label in its output's type."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.inputs import as_source
from rlmc.ir.nodes import Outputs, Semantic, walk
from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import Output, Task, as_asked
from rlmc.ir.terms import term
from rlmc.ir.types import type_name
from rlmc.ir.values import encode, jsonable
from rlmc.lang.expressions import read_expression
from rlmc.models.forms.rows import options_of
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.planner.kernels import ROW_ERRORS

Columns = str | Mapping[str, str] | None
"""Where the labels are: for each output, a column or an expression over the columns."""


@dataclass(frozen=True)
class Target:
    """An output that has labels."""

    name: str
    task: Task
    output: Output


@dataclass(frozen=True)
class LabelledRow:
    number: int
    """The row's place in the table, from 1."""
    row: Row
    """Without the labels, so that no model can be sent one."""
    labels: Row
    """JSON values by target. An empty cell has no entry."""


@dataclass(frozen=True)
class Labelled:
    targets: Sequence[Target]
    cases: Sequence[LabelledRow]


def read_labelled(outputs: Outputs, table: Any, columns: Columns) -> Labelled:
    if isinstance(table, str) and "\n" not in table:
        raise Refused(f"A string is the table's own text. For a file, use rlmc.load({table!r}).")
    rows = as_source(table).rows()
    if not (everything := list(rows.read())):
        raise Refused("The labelled table has no rows.")
    targets = _targets(outputs)
    sources = _sources(targets, rows.schema, columns)
    readers = {name: _reader(source, rows.schema) for name, source in sources.items()}
    hidden = {c for source in sources.values() for c in _columns_in(source, rows.schema)}
    if not rows.schema.keys() - hidden:
        raise Refused("The table has only labels. It needs the columns that the program reads too.")
    cases = []
    for number, row in enumerate(everything, 1):
        cells = {name: _label(targets[name], read, row, number) for name, read in readers.items()}
        if labels := {name: label for name, label in cells.items() if label is not None}:
            cases.append(
                LabelledRow(number, {k: v for k, v in row.items() if k not in hidden}, labels)
            )
    for name, source in sources.items():
        if not any(name in case.labels for case in cases):
            raise Refused(f"{source!r} is empty in every row, so {name} has no labels.")
    if blank := len(everything) - len(cases):
        notice(f"Left out: {counted(blank, 'row')} with no label.")
    return Labelled([targets[name] for name in sources], cases)


def _targets(outputs: Outputs) -> dict[str, Target]:
    """An output goes by its own name. A verdict, which has none, goes by its operator's."""
    tasks = [node.task for node in walk(*outputs.values()) if isinstance(node, Semantic)]
    if not tasks:
        raise Refused("The program asks no model, so there is nothing to score or tune.")
    pairs = [(task, output) for task in tasks for output in task.outputs]
    names = [o.name if t.kind in ("map", "reduce") else t.name for t, o in pairs]
    uses = Counter(names)
    names = [
        name if uses[name] == 1 else f"{task.name}.{output.name}"
        for name, (task, output) in zip(names, pairs, strict=True)
    ]
    return {name: Target(name, *pair) for name, pair in zip(names, pairs, strict=True)}


def _sources(targets: Mapping[str, Target], schema: Schema, columns: Columns) -> dict[str, str]:
    if isinstance(columns, str):
        if len(targets) > 1:
            raise Refused(
                f"Say which output {columns!r} labels, as in --label {next(iter(targets))}="
                f"{columns} or labels={{...}}. The outputs are: {', '.join(targets)}."
            )
        return dict.fromkeys(targets, columns)
    given = {} if columns is None else columns
    if not (isinstance(given, Mapping) and all(isinstance(each, str) for each in given.values())):
        raise Refused(f"labels is a column, or a dict from outputs to columns: {columns!r:.100}")
    for name in given.keys() - targets.keys():
        raise Refused(unknown("output", name, targets))
    uses = Counter(target.output.name for target in targets.values())
    sources = {}
    for name, target in targets.items():
        names = [name, *[target.output.name] * (uses[target.output.name] == 1)]
        free = set(schema) - set(as_asked([target.task]).inputs) - set(given.values())
        if source := given.get(name) or next((n for n in names if n in free), None):
            sources[name] = source
    if not sources:
        first = next(iter(targets))
        raise Refused(
            f"No column holds labels. The outputs are: {', '.join(targets)}. The columns are: "
            f"{', '.join(schema)}. Name the column after its output, or give --label "
            f'{first}=COLUMN or labels={{"{first}": "COLUMN"}}. Each row also needs what the '
            f"model reads: {', '.join(as_asked([targets[first].task]).inputs)}."
        )
    return sources


def _reader(source: str, schema: Schema) -> Callable[[Row], Any]:
    if source in schema:
        return lambda row: row[source]
    if not _columns_in(source, schema):
        raise Refused(unknown("column", source, schema))
    return term(read_expression(source, {}), schema).evaluate


def _columns_in(source: str, schema: Schema) -> set[str]:
    if source in schema:
        return {source}
    return set(re.findall(r"\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "", source))) & set(schema)


def _label(target: Target, read: Callable[[Row], Any], row: Row, number: int) -> Any:
    try:
        cell = jsonable(read(row))
    except ROW_ERRORS as error:
        raise Refused(f"The label of row {number} cannot be computed: {error}") from None
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return None
    for reading in _readings(cell, target.output):
        with contextlib.suppress(ValueError):
            return jsonable(as_words(target.output.validate(reading)))
    advice = ""
    if target.output.type is bool:
        advice = f' An expression can make one: --label "{target.name}=COLUMN == {cell!r:.40}".'
    raise Refused(
        f"Row {number} has the label {cell!r:.100}, but {target.name} is "
        f"{type_name(target.output.type)}.{advice}"
    )


def _readings(cell: Any, output: Output) -> list[Any]:
    """A spreadsheet changes a label's case, takes it for a number, or holds a list as text."""
    text = cell.strip() if isinstance(cell, str) else encode(cell)
    alike = [v for word, v in options_of(output).items() if word.casefold() == text.casefold()]
    readings = [cell, text, *alike[: len(alike) == 1]]
    with contextlib.suppress(ValueError):
        readings.append(json.loads(text))
    return readings
