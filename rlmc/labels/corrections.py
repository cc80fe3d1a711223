"""The option `corrections`: a table's labels, which stand in for the model's answers.

They are found by operator and by the values that it reads, and by nothing else. So they hold under
any model or wording, and the plan and the cache's keys are the same with them as without.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlmc.errors import Refused
from rlmc.ir.nodes import Semantic, walk
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task
from rlmc.labels.targets import Target, label_of, labelled_in, targets_of
from rlmc.models.forms.base import Parts
from rlmc.notices import notice
from rlmc.phrases import counted
from rlmc.planner.constants import sent_once
from rlmc.planner.plan import Plan

if TYPE_CHECKING:
    from rlmc.labels.lookup import OperatorCorrections
    from rlmc.labels.table import LabelledTable

_PLACES_SHOWN = 5


class Corrections:
    """A run's, by operator. With no table, there are none."""

    def __init__(self, given: Any = None) -> None:
        self._given = Path(given) if isinstance(given, str) else given
        self._operators: dict[str, OperatorCorrections] = {}

    def read(self, plan: Plan) -> None:
        """Check the table against the program as it was written. Only the first call counts."""
        if (given := self._given) is None:
            return
        from rlmc.labels import lookup, table  # most runs have no table, and need no reader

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
        for node in (each for each in walk(*outputs.values()) if isinstance(each, Semantic)):
            name = node.task.name
            if own := {c: targets[t] for t, c in columns.items() if targets[t].task.name == name}:
                self._operators[name] = lookup.OperatorCorrections(node, labelled, own)
        if not any(each.all for each in self._operators.values()):
            notice(f"{labelled.name or 'The table'} has no labels, so nothing is corrected.")

    def of(self, task: Task) -> "OperatorCorrections | None":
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


def _usable_columns(targets: Mapping[str, Target], labelled: "LabelledTable") -> dict[str, str]:
    found, name = labelled_in(targets, labelled.schema), labelled.name or "the corrections table"
    usable = {target: c for target, c in found.items() if targets[target].is_correctable}
    wanted = [target for target in targets if targets[target].is_correctable]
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


def _places(labelled: "LabelledTable", positions: Sequence[int]) -> str:
    more = ", among others" if len(positions) > _PLACES_SHOWN else ""
    return labelled.place(*positions[:_PLACES_SHOWN]) + more
