"""Gather what a sampled run's operators were asked and answered, as the rows of one table."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from random import Random
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.columns import column_of, reader
from rlmc.ir.expressions import paths
from rlmc.ir.nodes import Node, Semantic
from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.ir.values import encode, jsonable
from rlmc.labels.targets import Target, label_columns, own_column
from rlmc.models.forms.base import values_in
from rlmc.models.pictures import with_images
from rlmc.planner.catalog import Catalog
from rlmc.reviews.sample import ROW, SampledPlan
from rlmc.runtime.outcomes import Outcome

Line = dict[str, tuple[Row, Row]]
"""One line of the sheet: for each operator that it reached, the inputs and the outputs."""


@dataclass
class _Pairs:
    """What a join made of its left rows. Right rows go by their place in `rights`."""

    rights: dict[str, int] = field(default_factory=dict)
    lefts: list[tuple[str, list[int], list[int], bool]] = field(default_factory=list)
    """Each one's text, its matches, its other right rows, and whether those were all rejected."""


class AnswerLog:
    """Is told each answer as a run gets it, and gathers them into lines of the sheet."""

    def __init__(self, sampled: SampledPlan, catalog: Catalog) -> None:
        self._sampled, self._catalog = sampled, catalog
        self._lines: dict[Hashable, Line] = defaultdict(dict)
        self._asked: dict[str, Task] = {}
        """The tasks, with the labels and values that are known only at run time."""
        self._pairs = {n: _Pairs() for n in sampled.reviewed if isinstance(n, nodes.JoinLLM)}

    def answered(self, node: nodes.PerRow, task: Task, row: Row, outcome: Outcome) -> None:
        schema, answer = self._catalog.schema(node.child), outcome if type(outcome) is dict else {}
        inputs = {
            name: _as_json(
                task.constants[name] if name in task.constants else reader(name, schema)(row)
            )
            for name in _read_by(task)
        }
        self._asked |= {each.name: each for each in node.tasks}
        for each in task.parts or (task,):
            outputs = {output.name: _as_json(answer.get(output.name)) for output in each.outputs}
            # A fused filter's output is named after the filter.
            if each.kind == "filter":
                [outputs["keep"]] = outputs.values()
            self._lines[row[ROW]][each.name] = inputs, outputs

    def paired(
        self, node: nodes.JoinLLM, left: str, verdicts: Mapping[str, bool], is_certain: bool
    ) -> None:
        if pairs := self._pairs.get(node):
            self._asked[node.task.name] = node.task
            found: dict[bool, list[int]] = {True: [], False: []}
            for right, verdict in verdicts.items():
                found[verdict].append(pairs.rights.setdefault(right, len(pairs.rights)))
            pairs.lefts.append((left, found[True], found[False], is_certain))

    def table(
        self, targets: Mapping[str, Target], rows: int, seed: int
    ) -> tuple[list[Row], list[str], dict[str, Target]]:
        """The rows, the names of the columns, and the target of each column of labels."""
        starts = [start.key for start in self._sampled.samples.values()]
        order = sorted(self._lines, key=lambda row: (starts.index(row[0]), row[1]))  # type: ignore[index]
        lines = [self._lines[row] for row in order]
        for node, pairs in self._pairs.items():
            task = self._asked.get(node.task.name, node.task)
            lines += _pair_lines(task, pairs, rows, Random(seed))
        labels = _label_columns(self._sampled.reviewed, targets)
        labels = {column: self._as_asked(target) for column, target in labels.items()}
        inputs = _input_columns(self._sampled, self._catalog, labels, lines)
        columns: dict[str, None] = {}
        for task in (task for node in self._sampled.reviewed for task in node.tasks):
            columns |= {inputs[task.name, name]: None for name in _read_by(task)}
            columns |= {name: None for name, t in labels.items() if t.task.name == task.name}
        found = [dict.fromkeys(columns) | _cells(line, inputs, labels) for line in lines]
        # Equal rows stand together, since they have to be corrected alike.
        alike = defaultdict[str, list[Row]](list)
        for row in found:
            alike[encode(row)].append(row)
        return list(chain.from_iterable(alike.values())), list(columns), labels

    def _as_asked(self, target: Target) -> Target:
        task = self._asked.get(target.task.name, target.task)
        output = next(each for each in task.outputs if each.name == target.output.name)
        return replace(target, task=task, output=output)


def _read_by(task: Task) -> list[str]:
    """All that `eval` needs to ask about a row again."""
    tested = sorted(paths(task.when)) if task.when else []
    return list(dict.fromkeys([*(task.named or task.inputs), *tested]))


def _as_json(value: Any) -> Any:
    return jsonable(as_words(value))


def _cells(line: Line, inputs: Mapping[tuple[str, str], str], labels: Mapping[str, Target]) -> Row:
    row = {inputs[op, name]: v for op, (values, _) in line.items() for name, v in values.items()}
    for column, target in labels.items():
        if target.task.name in line:
            row[column] = line[target.task.name][1][target.output.name]
    return row


def _pair_lines(task: Task, pairs: _Pairs, rows: int, rng: Random) -> Iterator[Line]:
    """Nearly all random pairs are plain non-matches, so each left row gives in turn one of its
    matches and the most similar row that was rejected."""
    from rlmc.models.similarity import Neighbours

    if not (rights := list(pairs.rights)):
        return
    neighbours, queues = Neighbours(rights), []
    for left, matches, others, is_certain in pairs.lefts:
        yes = [(left, rights[at], True) for at in rng.sample(matches, min(rows, len(matches)))]
        near = neighbours.nearest_among(left, None, sorted(others), rows) if others else []
        no = [(left, rights[at], False if is_certain else None) for at in near]
        queues.append(_in_turn([yes, no]))
    chosen = _in_turn([[(at, *pair) for pair in queue] for at, queue in enumerate(queues)])[:rows]
    for _, left, right, verdict in sorted(chosen, key=lambda pair: pair[0]):
        inputs = _as_json({**task.constants, **with_images(values_in(task, (left, right)))})
        yield {task.name: (inputs, {"match": verdict})}


def _in_turn(queues: Sequence[Sequence[Any]]) -> list[Any]:
    return [each for turn in zip_longest(*queues) for each in turn if each]


def _label_columns(
    reviewed: Sequence[Semantic], targets: Mapping[str, Target]
) -> dict[str, Target]:
    """`keep` or `match` says more than an operator's name, unless the program gave it one."""
    names, found = {task.name for node in reviewed for task in node.tasks}, {}
    for name, columns in label_columns(targets).items():
        if (target := targets[name]).task.name in names:
            is_plain = name == target.task.kind and target.output.name in columns
            found[target.output.name if is_plain else columns[0]] = target
    return found


def _input_columns(
    sampled: SampledPlan, catalog: Catalog, labels: Mapping[str, Target], lines: Sequence[Line]
) -> dict[tuple[str, str], str]:
    """By operator and input. Operators share a column wherever `eval` would read it rightly."""
    clashing = set()
    for line in lines:
        seen: Row = {}
        for values, _ in line.values():
            clashing |= {name for name, v in values.items() if seen.setdefault(name, v) != v}
    found = {}
    for node in sampled.reviewed:
        for task, name in [(each, name) for each in node.tasks for name in _read_by(each)]:
            is_own = name in clashing or _is_ambiguous(node, name, sampled, catalog, labels)
            found[task.name, name] = own_column(task, name) if is_own else name
    return found


def _is_ambiguous(
    node: Node, name: str, sampled: SampledPlan, catalog: Catalog, labels: Mapping[str, Target]
) -> bool:
    """Whether `eval` would take the column for another operator's label, or compute it again."""
    if not isinstance(node, nodes.PerRow):
        return name in labels
    column = column_of(name, catalog.schema(node.child)) or name
    writers = [step for step in nodes.steps_below(node) if _makes(step, column, catalog)]
    if any(column in step.reads(catalog.schema(step.child)) for step in writers):
        return True
    if name not in labels:
        return False
    on_its_line = [w for w in writers if sampled.samples.get(w) == sampled.samples[node]]
    makers = [task.name for w in on_its_line for task in w.tasks]
    return len(writers) != 1 or labels[name].task.name not in makers


def _makes(step: nodes.Unary, column: str, catalog: Catalog) -> bool:
    """Whether its rows have the column, other than by passing it on under the same name."""
    carried = step.carried(catalog.schema(step.child))
    return column in catalog.schema(step) and carried.get(column) != column
