"""Divide labelled rows into those to learn from, those to choose by, and those to report on."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rlmc.errors import Refused
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.values import encode
from rlmc.models.forms.rows import options_of
from rlmc.phrases import counted
from rlmc.tuning.labelled import LabelledRow, LabelledSet

LEAST_ROWS = 10
_LEAST_IN_PART = 2
_MOST_VALIDATION = 200  # every candidate answers all of these


@dataclass(frozen=True)
class Split:
    training: Sequence[LabelledRow]
    validation: Sequence[LabelledRow]
    held_out: Sequence[LabelledRow]


def split(labelled: LabelledSet, tasks: Sequence[Task], holdout: float, seed: int) -> Split:
    """Each part has its share of each label, and rows that read the same stay together."""
    if not (isinstance(holdout, float) and 0 < holdout < 1):
        raise Refused(f"holdout is a share between 0 and 1, such as 0.3, not {holdout!r}.")
    _require_variety(labelled)
    groups = _stratified(_duplicates(labelled.cases, tasks), labelled, random.Random(seed))
    if len(groups) < LEAST_ROWS:
        raise Refused(
            f"Tuning needs at least {LEAST_ROWS} different labelled rows, and does better with "
            f"50 or more. The table has {len(groups)}."
        )
    held = round(len(groups) * holdout)
    chosen = min(_MOST_VALIDATION, (len(groups) - held) * 2 // 3)
    if min(held, chosen, len(groups) - held - chosen) < _LEAST_IN_PART:
        raise Refused(
            f"Holding out {holdout:g} of {counted(len(groups), 'different row')} leaves too few "
            "on one side. Change holdout, or label more rows."
        )
    parts = groups[held + chosen :], groups[held : held + chosen], groups[:held]
    return Split(*(_shuffled([case for group in part for case in group], seed) for part in parts))


def _require_variety(labelled: LabelledSet) -> None:
    for target in labelled.targets:
        labels = {encode(c.labels[target.name]) for c in labelled.cases if target.name in c.labels}
        if len(labels) == 1 and options_of(target.output):
            raise Refused(
                f"Every label for {target.name} is {labels.pop()}, so a prompt that always says "
                "so would look perfect. Add rows with another label."
            )


def _duplicates(cases: Sequence[LabelledRow], tasks: Sequence[Task]) -> list[list[LabelledRow]]:
    """An id or a date that no model is sent does not make two rows different."""
    inputs = [name for task in tasks for name in as_asked([task]).inputs]
    read = [name for name in inputs if name in cases[0].row] or list(cases[0].row)
    groups = defaultdict(list)
    for case in cases:
        groups[encode([case.row[name] for name in read])].append(case)
    return list(groups.values())


def _stratified(
    groups: list[list[LabelledRow]], labelled: LabelledSet, rng: random.Random
) -> list[list[LabelledRow]]:
    """In an order in which every stretch has about the table's share of each label."""
    closed = [target.name for target in labelled.targets if options_of(target.output)]
    strata = defaultdict(list)
    for group in rng.sample(groups, len(groups)):
        strata[encode([group[0].labels.get(name) for name in closed])].append(group)
    places = [
        ((at + rng.random()) / len(stratum), group)
        for stratum in strata.values()
        for at, group in enumerate(stratum)
    ]
    return [group for _, group in sorted(places, key=lambda place: place[0])]


def _shuffled(cases: list[LabelledRow], seed: int) -> list[LabelledRow]:
    """So that a row's place in a pack says nothing of its label."""
    return random.Random(seed).sample(cases, len(cases))
