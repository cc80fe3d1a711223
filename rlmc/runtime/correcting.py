"""Take corrected rows and pairs past the model, and so past the cache, cascades and votes."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.tasks import Task, agreement_of
from rlmc.labels.corrections import settles, typed
from rlmc.models.forms import Form
from rlmc.models.forms.base import Parts
from rlmc.planner.encoders import encoder
from rlmc.planner.pricing import Recall
from rlmc.runtime.outcomes import Entries, Outcome, Question, Stream, Unanswered

if TYPE_CHECKING:
    from rlmc.runtime.run import Run
    from rlmc.runtime.session import Session

Submitted = AsyncGenerator[Entries, None]


@dataclass(frozen=True)
class _Settled:
    """Wraps a row that corrections answer in full. Only a dict is sent to a model."""

    row: Row


def corrected_rows(
    node: nodes.PerRow, task: Task, run: "Run", rows: Stream, submit: Callable[[Stream], Submitted]
) -> Submitted:
    """`submit(rows)`, with corrections in place of answers, and shown to the run's observer."""
    is_corrected = run.session.corrections.concern(task)
    submitted = _corrected(node, task, run, rows, submit) if is_corrected else submit(rows)
    return _observed(node, task, run, submitted) if run.observer else submitted


async def _corrected(
    node: nodes.PerRow, task: Task, run: "Run", rows: Stream, submit: Callable[[Stream], Submitted]
) -> Submitted:
    encode, stats = encoder(task.inputs, run.schema(node.child)), run.stats[node]
    some_are_partial = False
    """Whether a row has had labels for only some outputs, and been asked about for the others."""

    def labels_of(row: Any, is_used: bool = False) -> Row:
        text = type(row) is dict and encode(row)
        return run.session.corrections.labels(task, (text,), is_used) if text else {}

    def mark(row: Any) -> Any:
        nonlocal some_are_partial
        if (labels := labels_of(row)) and settles(task, labels):
            return _Settled(row)
        some_are_partial |= bool(labels)
        return row

    async def marked() -> Stream:
        async for batch in rows:
            yield list(map(mark, batch))

    async with aclosing(submit(marked())) as submitted:
        async for entries in submitted:
            done = []
            for row, entry in entries:
                if is_settled := type(row) is _Settled:
                    row, entry = row.row, dict.fromkeys(task.columns)
                labels = labels_of(row, is_used=True) if is_settled or some_are_partial else {}
                if labels and type(entry := await _ended(entry)) is dict:
                    entry = _overridden(task, entry, labels)
                    stats.corrected += 1
                done.append((row, entry))
            yield done


async def _observed(node: nodes.PerRow, task: Task, run: "Run", submitted: Submitted) -> Submitted:
    assert run.observer
    async with aclosing(submitted):
        async for entries in submitted:
            for row, entry in entries:
                if type(row) is dict and entry:
                    run.observer.answered(node, task, row, await _ended(entry))
            yield entries


async def _ended(entry: Any) -> Any:
    return await entry.wait() if type(entry) is Question else entry


def _overridden(task: Task, answer: Row, labels: Row) -> Outcome:
    try:
        values = typed(task, labels)
    except ValueError:
        return Unanswered(
            f"its correction, {labels!r:.100}, is not a possible answer", "unreadable"
        )
    # A person's answer is in no doubt, whatever the votes said.
    sure = {column: 1.0 for column in map(agreement_of, labels) if column in task.columns}
    return answer | sure | values


def corrected_pairs(
    node: nodes.JoinLLM, run: "Run", left: str, others: Iterable[str | None]
) -> dict[str, bool]:
    """The verdicts that a left row has from corrections, by the right rows' texts."""
    if not ((operator := run.session.corrections.of(node.task)) and operator.concerns(left)):
        return {}
    rights = list(filter(None, others))
    found = {right: operator.find((left, right), is_used=True) for right in set(rights)}
    verdicts = {right: each.labels["match"] for right, each in found.items() if each}
    run.stats[node].corrected += sum(right in verdicts for right in rights)
    return verdicts


def with_corrections(session: "Session") -> Recall:
    """For estimates: the answers that cost nothing, whether the cache or a correction has them."""

    def recall(form: Form, items: Sequence[Parts]) -> Sequence[Row | None]:
        cached, task = session.recall(form, items), form.task
        if not session.corrections.concern(task):
            return cached
        return [foreseen(task, item, answer) for item, answer in zip(items, cached, strict=True)]

    def foreseen(task: Task, item: Parts, answer: Row | None) -> Row | None:
        if task.kind == "choose":
            pairs = (session.corrections.labels(task, (item[0], each)) for each in item[1:])
            return next(({"best": at} for at, p in enumerate(pairs, 1) if p.get("match")), answer)
        labels = session.corrections.labels(task, item)
        if answer or settles(task, labels):
            with suppress(ValueError):
                return (answer or dict.fromkeys(task.columns)) | typed(task, labels)
        return answer

    return recall
