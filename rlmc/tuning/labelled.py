"""A labelled table as the cases that a program is scored on."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from rlmc.errors import Refused, unknown
from rlmc.ir.nodes import Outputs
from rlmc.ir.rows import Row, Schema
from rlmc.ir.tasks import as_asked
from rlmc.ir.terms import term
from rlmc.ir.types import type_name
from rlmc.ir.values import jsonable
from rlmc.labels.table import LabelledTable, read
from rlmc.labels.targets import Target, label_at, label_of, labelled_in, targets_of
from rlmc.lang.expressions import read_expression
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.tuning.pictures import picture_columns, with_pictures

Columns = str | Mapping[str, str] | None
"""Where the labels are: for each output, a column or an expression over the columns."""


@dataclass(frozen=True)
class LabelledRow:
    number: int
    """The row's place in the table, from 1."""
    row: Row
    """Without the labels, so that no model can be sent one."""
    labels: Row
    """JSON values by target. An empty cell has no entry."""
    operators: frozenset[str]
    """Those that it has labels for."""


@dataclass(frozen=True)
class LabelledSet:
    targets: Sequence[Target]
    cases: Sequence[LabelledRow]
    pictures: set[str]
    """The columns that hold pictures."""


def read_labelled(outputs: Outputs, table: Any, columns: Columns) -> LabelledSet:
    if isinstance(table, str) and "\n" not in table:
        raise Refused(f"A string is the table's own text. For a file, use rlmc.load({table!r}).")
    if not (found := read(table)).rows:
        raise Refused("The labelled table has no rows.")
    if not (targets := targets_of(outputs)):
        raise Refused("The program asks no model, so there is nothing to score or tune.")
    sources = _sources(targets, found.schema, columns)
    readers = {name: _reader(targets[name], source, found) for name, source in sources.items()}
    hidden = {c for source in sources.values() for c in _columns_in(source, found.schema)}
    if not found.schema.keys() - hidden:
        raise Refused("The table has only labels. It needs the columns that the program reads too.")
    cases, pictures = [], picture_columns(outputs)
    for at, row in enumerate(found.rows):
        cells = {name: label(at) for name, label in readers.items()}
        if labels := {name: label for name, label in cells.items() if label is not None}:
            inputs = {name: value for name, value in row.items() if name not in hidden}
            operators = frozenset(targets[name].task.name for name in labels)
            cases.append(LabelledRow(at + 1, with_pictures(inputs, pictures), labels, operators))
    for name, source in sources.items():
        if not any(name in case.labels for case in cases):
            raise Refused(f"{source!r} is empty in every row, so {name} has no labels.")
    if blank := len(found.rows) - len(cases):
        notice(f"Left out: {counted(blank, 'row')} with no label.")
    return LabelledSet([targets[name] for name in sources], cases, pictures)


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
    named = labelled_in(targets, schema.keys() - set(given.values()))
    sources = {name: source for name in targets if (source := given.get(name) or named.get(name))}
    if not sources:
        first = next(iter(targets))
        raise Refused(
            f"No column holds labels. The outputs are: {', '.join(targets)}. The columns are: "
            f"{', '.join(schema)}. Name the column after its output, or give --label "
            f'{first}=COLUMN or labels={{"{first}": "COLUMN"}}. Each row also needs what the '
            f"model reads: {', '.join(as_asked([targets[first].task]).inputs)}."
        )
    return sources


def _columns_in(source: str, schema: Schema) -> set[str]:
    if source in schema:
        return {source}
    return set(re.findall(r"\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "", source))) & set(schema)


def _reader(target: Target, source: str, table: LabelledTable) -> Callable[[int], Any]:
    """Gives the label of the row at a position. `source` is a column or an expression."""
    if not _columns_in(source, table.schema):
        raise Refused(unknown("column", source, table.schema))
    is_column = source in table.schema
    evaluate = (
        itemgetter(source)
        if is_column
        else term(read_expression(source, {}), table.schema).evaluate
    )

    def label(at: int) -> Any:
        try:
            cell = jsonable(evaluate(table.rows[at]))
        except ROW_ERRORS as error:
            raise Refused(f"The label of row {at + 1} cannot be computed: {error}") from None
        output = target.output
        try:
            return label_at(table, at, source, output) if is_column else label_of(cell, output)
        except ValueError as error:
            advice = str(error)
        if output.type is bool:
            advice = f'An expression can make one: --label "{target.name}=COLUMN == {cell!r:.40}".'
        raise Refused(
            f"Row {at + 1} has the label {cell!r:.100}, but {target.name} is "
            f"{type_name(output.type)}. {advice}".strip()
        )

    return label
