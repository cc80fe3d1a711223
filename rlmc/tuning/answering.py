"""Put labelled rows to a program's operators, packed as they are in any other run."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import Any, TypeGuard

from rlmc.api.result import Result
from rlmc.api.waiting import wait
from rlmc.ir.quotes import as_words
from rlmc.ir.rows import Kernel, Row
from rlmc.ir.tasks import Task, as_asked
from rlmc.ir.values import jsonable
from rlmc.labels.targets import Target
from rlmc.models.forms import Form, Item
from rlmc.models.forms.base import Parts
from rlmc.models.usage import Usage
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.planner.forecasts import expected_votes
from rlmc.planner.pack_sizes import as_found, is_checked
from rlmc.runtime.ledger import Stop
from rlmc.runtime.outcomes import Outcome, Stopped, Unanswered
from rlmc.runtime.session import Session
from rlmc.runtime.stats import Stats
from rlmc.tuning.extracting import extracted
from rlmc.tuning.labelled import LabelledRow
from rlmc.tuning.stages import Chain, ModelStage, tasks_in
from rlmc.tuning.tracing import Step, steps_in


class CutShort(BaseException):
    """Nothing more can be asked. It is no Exception, since optimizers swallow those."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass
class Answer:
    case: LabelledRow
    outputs: dict[str, Row] = field(default_factory=dict)
    """JSON values, by operator and output."""
    steps: dict[str, Step] = field(default_factory=dict)
    error: str | None = None

    def value(self, target: Target) -> Any:
        return self.outputs.get(target.task.name, {}).get(target.output.name)


@dataclass
class Predictions:
    """One set of prompts, answering one set of rows."""

    answers: list[Answer]
    asked: list[tuple[Form, list[Parts]]] = field(default_factory=list)

    def cost_of(self, rows: int) -> Usage:
        """An estimate for so many rows like these, in full packs and with nothing cached."""
        total = Usage()
        for form, parts in self.asked:
            fills = form.task.shape == "row"
            count = form.rows * -(-len(parts) // form.rows) if fills else len(parts)
            items = [Item(each) for each in islice(cycle(parts), count)]
            usage = Usage()
            for pack in form.packs(items):
                received = round(form.likely_output(pack))
                usage += form.endpoint.usage(form.request(pack).tokens, received)
            usage *= expected_votes(form.task)
            total += usage * (rows * len(parts) / len(self.answers) / count)
        return total


def predict(chains: Sequence[Chain], cases: Sequence[LabelledRow], session: Session) -> Predictions:
    """Raises CutShort unless every row was answered or failed."""
    predictions = Predictions([Answer(case) for case in cases])

    async def work() -> Result:
        stopped = None
        try:
            for task in tasks_in(chains):
                await session.prepare(session.endpoint(task.model))
            for chain in chains:
                await _follow(chain, predictions, session)
        except Stop as stop:
            stopped = session.gateway.halted or stop.reason
        await session.gateway.drain()
        return Result(None, stopped, [], session.ledger.spent)

    if stopped := wait(session, work).stopped:
        raise CutShort(stopped)
    return predictions


Pending = list[tuple[Answer, Row]]


async def _follow(chain: Chain, predictions: Predictions, session: Session) -> None:
    pending = [(answer, answer.case.row) for answer in predictions.answers]
    for at, stage in enumerate(chain):
        # A row goes no further than its last label. It may not have the later steps' inputs.
        later = {task.name for task in tasks_in([chain[at:]])}
        pending = [(answer, row) for answer, row in pending if answer.case.operators & later]
        if isinstance(stage, ModelStage):
            sent, unsent = await asyncio.to_thread(_split_by_when, stage, pending)
            pending = await _ask(stage, sent, predictions, session) + unsent
        else:  # it may be the user's function, and slow
            pending = await asyncio.to_thread(_compute, stage, pending)


def _compute(apply: Kernel, pending: Pending) -> Pending:
    done = []
    for answer, row in pending:
        try:
            done.append((answer, apply(row)[0]))
        except ROW_ERRORS as error:
            answer.error = f"{type(error).__name__}: {error}"
    return done


def _split_by_when(stage: ModelStage, pending: Pending) -> tuple[Pending, Pending]:
    """The rows that `when` sends, and the others with the None that a run would give them."""
    if not (is_sent := stage.is_sent):
        return pending, []
    sent, unsent = [], []
    for answer, row in pending:
        try:
            if is_sent(row):
                sent.append((answer, row))
                continue
        except ROW_ERRORS as error:
            answer.error = f"{type(error).__name__}: {error}"
            continue
        for task in stage.tasks:
            answer.outputs[task.name] = dict.fromkeys(output.name for output in task.outputs)
        unsent.append((answer, row | dict.fromkeys(stage.writes)))
    return sent, unsent


def _packed_as_found(task: Task, session: Session) -> Task:
    """A check for every candidate prompt would cost more than the search."""
    if not is_checked(form := session.form(task)):
        return task
    if not (findings := session.findings(form)):
        session.gateway.note(
            f'pack="auto" checks {task.name} in a run. Until then, it is scored in packs of the '
            "usual size. To compare sizes against your labels, use evaluate's packs."
        )
    return as_found(form.task, findings[-1] if findings else None)


def _is_answered(outcome: Outcome, answer: Answer) -> TypeGuard[Row]:
    """If it failed, the answer is told why. Raises Stop."""
    if isinstance(outcome, Stopped):
        raise Stop(outcome.reason)
    if isinstance(outcome, Unanswered):
        answer.error = outcome.error
    return not isinstance(outcome, Unanswered)


async def _ask(
    stage: ModelStage, pending: Pending, predictions: Predictions, session: Session
) -> Pending:
    if stage.tasks[0].kind == "extract":
        return await _extract(stage, pending, predictions, session)
    lane, items = session.lane(_packed_as_found(as_asked(stage.tasks), session), Stats()), []
    for answer, row in pending:
        values = {name: read(row) for name, read in stage.readers.items()}
        if any(value is not None for value in values.values()):
            items.append((answer, row, lane.form.parts(values)))
        else:
            answer.error = f"it has no {' and no '.join(values)}"
    if parts := [each for _, _, each in items]:
        predictions.asked.append((lane.form, parts))
    done = []
    for (answer, row, each), outcome in zip(items, await lane.ask(parts), strict=True):
        if not _is_answered(outcome, answer):
            continue
        for step in steps_in(stage.tasks, each, outcome):
            task, _, outputs = step
            named = dict(zip((o.name for o in task.outputs), outputs.values(), strict=True))
            answer.steps[task.name], answer.outputs[task.name] = step, jsonable(named)
        done.append((answer, row | {name: outcome[name] for name in stage.writes}))
    return done


async def _extract(
    stage: ModelStage, pending: Pending, predictions: Predictions, session: Session
) -> Pending:
    [task], done = stage.tasks, []
    lane = session.lane(task, Stats())
    documents = [{name: read(row) for name, read in stage.readers.items()} for _, row in pending]
    found = await extracted(task, documents, lane, session)
    if parts := [item for _, exchanges in found for item, _ in exchanges]:
        predictions.asked.append((lane.form, parts))
    for (answer, row), (outcome, exchanges) in zip(pending, found, strict=True):
        if not _is_answered(outcome, answer):
            continue
        answer.outputs[task.name] = jsonable(as_words(outcome))
        steps = [
            s for item, got in exchanges if type(got) is dict for s in steps_in([task], item, got)
        ]
        if steps:  # an optimizer learns from the part that says the most
            answer.steps[task.name] = max(steps, key=lambda step: sum(map(bool, step[2].values())))
        done.append((answer, row | outcome))
    return done
