"""The option `corrections`: a table's labels, which stand in for the model's answers.

They are found by operator and by the values that it reads, and by nothing else. So they hold under
any model or wording, and the plan and the cache's keys are the same with them as without.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.columns import resolve
from rlmc.ir.nodes import Semantic, walk
from rlmc.ir.quotes import Quote, inside, texts_in
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.types import type_name
from rlmc.ir.values import encode, jsonable
from rlmc.labels import table
from rlmc.labels.table import LabelledTable
from rlmc.labels.targets import Target, label_at, label_of, labelled_in, own_column, targets_of
from rlmc.models.forms.base import Parts, sides, values_of
from rlmc.models.forms.quoting import located
from rlmc.models.pictures import names_of
from rlmc.notices import notice
from rlmc.phrases import clipped, counted
from rlmc.planner.constants import sent_once
from rlmc.planner.kernels import ROW_ERRORS
from rlmc.planner.plan import Plan

_MOST_SPELLINGS = 4096  # of one row. Each number or date among its inputs multiplies them.
_PLACES_SHOWN = 5


def is_correctable(task: Task) -> bool:
    return task.kind in ("map", "filter", "join") and not task.is_derived


@dataclass(eq=False)
class Correction:
    """What a table says that one operator should answer for one set of inputs."""

    labels: Row = field(default_factory=dict)
    """JSON values, by output."""
    positions: dict[int, Row] = field(default_factory=dict)
    """The table's rows that say so, each with its own labels."""
    matched: set[tuple[str, ...]] = field(default_factory=set)
    """The inputs that the run has used it for."""


class OperatorCorrections:
    """One operator's, by its inputs. A pair has two sides, and a row has one."""

    def __init__(self, node: Semantic, labelled: LabelledTable, columns: Mapping[str, Target]):
        self.task, self.table = node.task, labelled
        self.all: list[Correction] = []
        self._sides = sides(node.task)
        self._columns = {name: self._column_of(name) for name in node.task.inputs}
        self._is_symmetric = getattr(node, "symmetric", False)
        self._by_texts: dict[tuple[Hashable, ...], Correction] = {}
        self._by_keys: dict[tuple[Hashable, ...], Correction | None] = {}
        self._first_sides: set[Hashable] = set()
        for position in range(len(labelled.rows)):
            found = {t.output.name: self._label(position, c, t) for c, t in columns.items()}
            if labels := {name: label for name, label in found.items() if label is not None}:
                self._add(position, labels)
        if getattr(node, "best", False):
            self._check_one_partner()

    def concerns(self, left: str) -> bool:
        """Whether any pair with this left row may be corrected. It saves looking at each."""
        return any(key in self._first_sides for key in self._keys(0, left))

    def find(self, parts: Parts, is_used: bool = False) -> Correction | None:
        keys = [self._keys(side, part) for side, part in enumerate(parts[: len(self._sides)])]
        texts = tuple(each[0] for each in keys)
        loose = map(self._by_keys.get, islice(product(*keys), _MOST_SPELLINGS))
        found = self._by_texts.get(texts) or next(filter(None, loose), None)
        if found and is_used:
            found.matched.add(tuple(sorted(map(repr, texts))))
        return found

    def _keys(self, side: int, part: str) -> list[Hashable]:
        names = self._sides[side]
        values = values_of(names, part, is_side=self.task.shape == "pair")
        each = [
            [
                k
                for v in names_of(value)
                for k in self.table.column(self._columns[name]).keys_of_value(v)
            ]
            for name, value in zip(names, values, strict=True)
        ]
        return list(islice(product(*each), _MOST_SPELLINGS))

    def _column_of(self, name: str) -> str:
        for column in own_column(self.task, name), name:
            if column in self.table.schema:
                return column
        try:  # a field of a column, as in meta.title
            read = resolve(name, self.table.schema)[1]
            for row in self.table.cells:
                row[name] = read(row)
        except (Refused, *ROW_ERRORS):
            raise Refused(
                f"{self.task.name} reads {name}, but {self.table.name or 'the corrections table'} "
                f"has no such column, so its rows cannot be matched. Its columns are: "
                f"{', '.join(self.table.schema)}."
            ) from None
        return name

    def _inputs(self, position: int) -> list[Any]:
        return [jsonable(self.table.cells[position][c]) for c in self._columns.values()]

    def _shown(self, position: int) -> str:
        values = self._inputs(position)
        return clipped(encode(values[0] if len(values) == 1 else values), 100)

    def _label(self, position: int, column: str, target: Target) -> Any:
        try:
            label = label_at(self.table, position, column, target.output)
        except ValueError as error:
            reason = str(error) or f"It must be {clipped(type_name(target.output.type), 300)}."
            raise self._refusal(position, column, reason) from None
        if label is not None and self.task.has_quotes:
            texts = list(texts_in(self._inputs(position)))
            try:
                for quote in inside(target.output.validate(label), Quote):
                    located(quote, lambda _: texts)
            except ValueError:
                reason = "A quote must be in the text of its row."
                raise self._refusal(position, column, reason) from None
        return label

    def _refusal(self, position: int, column: str, reason: str) -> Refused:
        cell = self.table.cells[position][column]
        return Refused(
            f"Corrections, {self.table.place(position)}: {column} cannot be {cell!r:.100}, for "
            f"{self._shown(position)}. {reason}"
        )

    def _cell_keys(self, position: int) -> list[list[Hashable]]:
        """For each side. Other inputs tell an ambiguous date's row from another, if it has any."""
        row, may_guess = self.table.cells[position], len(self._columns) > 1
        keys = {
            name: self.table.column(column).keys_of_cell(row[column], may_guess)
            for name, column in self._columns.items()
        }
        return [
            list(islice(product(*(keys[name] for name in names)), _MOST_SPELLINGS))
            for names in self._sides
        ]

    def _add(self, position: int, labels: Row) -> None:
        keys = self._cell_keys(position)
        if not (correction := self._by_texts.get(tuple(each[0] for each in keys))):
            self.all.append(correction := Correction())
        for name, label in labels.items():
            if correction.labels.setdefault(name, label) != label:
                other = next(at for at, said in correction.positions.items() if name in said)
                raise Refused(
                    f"Corrections, {self.table.place(other, position)} conflict: for "
                    f"{self._shown(position)}, {name} is {correction.labels[name]!r:.60} and then "
                    f"{label!r:.60}. Make them agree, or delete one."
                )
        correction.positions[position] = labels
        for order in (keys, keys[::-1]) if self._is_symmetric else (keys,):
            self._by_texts[tuple(each[0] for each in order)] = correction
            self._first_sides.update(order[0])
            for key in islice(product(*order), _MOST_SPELLINGS):
                rival = self._by_keys.setdefault(key, correction)
                if not rival or rival.labels != correction.labels:  # such as 1.5 and 1.50
                    self._by_keys[key] = None

    def _check_one_partner(self) -> None:
        partners: dict[Hashable, int] = {}
        for (left, _), correction in self._by_texts.items():
            position = min(correction.positions)
            if correction.labels["match"] and partners.setdefault(left, position) != position:
                raise Refused(
                    f"Corrections, {self.table.place(partners[left], position)} conflict: they "
                    f"give a row two partners, but {self.task.name} has best=True. Keep one."
                )


class Corrections:
    """A run's, by operator. With no table, there are none."""

    def __init__(self, given: Any = None) -> None:
        self._given = Path(given) if isinstance(given, str) else given
        self._operators: dict[str, OperatorCorrections] = {}

    def read(self, plan: Plan) -> None:
        """Check the table against the program as it was written. Only the first call counts."""
        if (given := self._given) is None:
            return
        self._given = None
        try:
            labelled = table.read(given)
        except Refused as refusal:
            advice = (
                " The flags for reading do not apply to corrections, so mend the file, or save it "
                "as .xlsx. In Python, pass rlmc.load(FILE, ...)."
            )
            raise Refused(f"Corrections: {refusal}{advice * ('--' in str(refusal))}") from None
        # A value that is sent once is part of the prompt, and so no part of a row's key.
        outputs = sent_once(plan.written, plan.catalog).outputs
        targets = targets_of(outputs)
        columns = _usable_columns(targets, labelled) if labelled.rows else {}
        for node in walk(*outputs.values()):
            own = {
                column: targets[name]
                for name, column in columns.items()
                if isinstance(node, Semantic) and targets[name].task.name == node.task.name
            }
            if isinstance(node, Semantic) and own:
                self._operators[node.task.name] = OperatorCorrections(node, labelled, own)
        if not any(each.all for each in self._operators.values()):
            notice(f"{labelled.name or 'The table'} has no labels, so nothing is corrected.")

    def of(self, task: Task) -> OperatorCorrections | None:
        return self._operators.get(task.name)

    def concern(self, task: Task) -> bool:
        return any(map(self.of, task.parts or (task,)))

    def labels(self, task: Task, parts: Parts, is_used: bool = False) -> Row:
        """JSON values for some, all or none of the outputs of a task, which may be fused."""
        found: Row = {}
        for each in task.parts or (task,):
            if (operator := self.of(each)) and (correction := operator.find(parts, is_used)):
                is_renamed = each.kind == "filter" and task.parts
                found |= {each.name: correction.labels["keep"]} if is_renamed else correction.labels
        return found

    def notes(self, unused: bool) -> Iterator[str]:
        """After a run: the table's rows that matched nothing, or more than they may mean.

        `unused` is False for a run on a sample, which is bound to miss most of them.
        """
        if not (operators := list(self._operators.values())):
            return
        corrections = [correction for each in operators for correction in each.all]
        every = {at for correction in corrections for at in correction.positions}
        missed = {at for c in corrections if not c.matched for at in c.positions}
        # A row that a correction drops never reaches the operators of its other labels.
        rejected = {
            at
            for each in operators
            for correction in each.all
            if each.task.kind == "filter" and correction.matched and not correction.labels["keep"]
            for at in correction.positions
        }
        if unused and (idle := sorted(missed - rejected)):
            yield (
                f"{len(idle):,} of {counted(len(every), 'correction')} matched no row that the "
                f"run asked about: {_places(operators[0].table, idle)}."
            )
        if wide := sorted({at for c in corrections if len(c.matched) > 1 for at in c.positions}):
            yield (
                f"{counted(len(wide), 'correction')} matched several different inputs, which a "
                f"spreadsheet would save alike, as it does 7 and 007: "
                f"{_places(operators[0].table, wide)}. An .xlsx sheet keeps them apart."
            )


def settles(task: Task, labels: Row) -> bool:
    """Whether these labels leave nothing to ask. A row that a filter rejects needs no more."""
    verdicts = [each.name for each in task.parts if each.kind == "filter"]
    is_rejected = any(labels.get(name) is False for name in verdicts)
    return is_rejected or all(output.name in labels for output in task.outputs)


def typed(task: Task, labels: Row) -> Row:
    """Raises ValueError only for a type that is not known before the run, such as its labels."""
    outputs = [output for output in task.outputs if output.name in labels]
    return {o.name: o.validate(label_of(labels[o.name], o)) for o in outputs}


def _usable_columns(targets: Mapping[str, Target], labelled: LabelledTable) -> dict[str, str]:
    found, name = labelled_in(targets, labelled.schema), labelled.name or "the corrections table"
    usable = {target: c for target, c in found.items() if is_correctable(targets[target].task)}
    wanted = [target for target in targets if is_correctable(targets[target].task)]
    if not wanted:
        raise Refused(
            "Corrections apply to map_llm, filter_llm and join_llm. The program has none."
        )
    if not usable:
        raise Refused(
            f"No column of {name} holds corrections. Name one after an output: "
            f"{', '.join(wanted)}. Its columns are: {', '.join(labelled.schema)}."
        )
    for target in found.keys() - usable.keys():
        notice(f"{found[target]!r} in {name} is not used: only maps, filters and joins take it.")
    for verdict in {"keep", "match"} & labelled.schema.keys() - set(found.values()):
        if rivals := [t for t in wanted if targets[t].output.name == verdict and t not in found]:
            raise Refused(
                f"It is unclear which operator {verdict!r} in {name} is for. Rename the column to "
                f"one of: {', '.join(rivals)}."
            )
    return usable


def _places(labelled: LabelledTable, positions: Sequence[int]) -> str:
    more = ", among others" if len(positions) > _PLACES_SHOWN else ""
    return labelled.place(*positions[:_PLACES_SHOWN]) + more
