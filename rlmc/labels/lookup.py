"""Find one operator's correction for an item, however a spreadsheet has saved its inputs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.columns import resolve
from rlmc.ir.nodes import Semantic
from rlmc.ir.quotes import Quote, inside, texts_in
from rlmc.ir.rows import Row
from rlmc.ir.types import type_name
from rlmc.ir.values import encode, jsonable
from rlmc.labels.table import LabelledTable
from rlmc.labels.targets import Target, input_column, label_at
from rlmc.models.forms.base import Parts, sides, values_of
from rlmc.models.forms.quoting import located
from rlmc.models.pictures import names_of
from rlmc.phrases import clipped
from rlmc.planner.encoders import ROW_ERRORS

_MOST_SPELLINGS = 4096  # of one row. Each number or date among its inputs multiplies them.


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
        each = []
        for name, value in zip(names, values, strict=True):
            cells = self.table.column(self._columns[name])
            each.append([key for spelt in names_of(value) for key in cells.keys_of_value(spelt)])
        return list(islice(product(*each), _MOST_SPELLINGS))

    def _column_of(self, name: str) -> str:
        if (column := input_column(self.task, name, self.table.schema)) in self.table.schema:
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
