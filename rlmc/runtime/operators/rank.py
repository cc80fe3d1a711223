"""rank_llm: put the questions of `planner.ranking` to the model, for many groups at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.tasks import as_asked, as_lists
from rlmc.models.forms.base import Parts, comparison
from rlmc.models.forms.lists import ListForm
from rlmc.planner.encoders import encoder
from rlmc.planner.ranking import (
    Comparison,
    Ranker,
    Ranking,
    Shortlist,
    Unjudged,
    merged,
    split,
    together,
)
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.outcomes import Batch, Outcome, Stopped, Stream, Unanswered
from rlmc.runtime.run import Run, consume, missing, operate

_ROWS_AT_ONCE = 10_000
_LEAST_TRIED = 3  # lists, before the model is judged unable to order them

Group = dict[str | None, list[Row]]
"""A group's rows by the text that is sent for them."""


@operate.register
async def rank_llm(node: nodes.Rank, run: Run, rows: Stream) -> Stream:
    skips = f"Some rows have None for {' and '.join(node.task.inputs)}, so they rank last."
    encode = run.noting_skips(encoder(node.task.inputs, run.schema(node)), skips)
    doubt, spool = Doubt.by_columns(run, node.child, node.by), run.spool()
    yield (
        gaps := await consume(rows, lambda batch: spool.add(((doubt.key(r),), r) for r in batch))
    )
    doubt.add(gaps)

    def waves() -> Iterator[dict[str, Group]]:
        wave: dict[str, Group] = defaultdict(lambda: defaultdict(list))
        size = 0
        for key in spool.keys():  # noqa: SIM118
            if size >= _ROWS_AT_ONCE:
                yield wave
                wave.clear()
                size = 0
            for row in spool.get(key):
                wave[key][encode(row)].append(row)
                size += 1
        yield wave

    judge = _Judge(node, run)
    for wave in waves():
        for key, (ranked, failures) in zip(wave, await judge.rank([*wave.values()]), strict=True):
            # A row that is missing could be above any of these.
            rivals = doubt.rows(key) + sum(not failure.tolerated for failure in failures)
            top = ranked[: node.k]
            if node.k and len(top) + rivals > node.k:
                run.note_withheld(node, f"among the best {node.k:,}")
                top = top[: int(max(0, node.k - rivals))]
            yield [*failures, *filter(None, [judge.stopped]), *top]


class _Judge:
    def __init__(self, node: nodes.Rank, run: Run) -> None:
        self._node, self._run = node, run
        self._pairs = run.lane(node, as_asked(node.tasks))
        self._lists = run.lane(node, as_lists(node.task)) if node.by_lists else None
        self._tried = self._unreadable = 0
        self.stopped: Stopped | None = None

    async def rank(self, groups: list[Group]) -> list[tuple[list[Row], Batch]]:
        """For each group, its rows in order as far as that is known, and its failures."""
        self._texts, numbers = list[str](), []
        for group in groups:
            start = len(self._texts)
            self._texts += filter(None, group)
            numbers.append(range(start, len(self._texts)))
        copies = [len(rows) for group in groups for text, rows in group.items() if text]
        self._ranker = Ranker(self._list_rows(), copies.__getitem__)
        search = together([self._ranker.best(each, self._node.k) for each in numbers])
        try:
            questions = next(search)
            while True:
                questions = search.send(await self._ask(questions))
        except StopIteration as end:
            return list(map(self._result, groups, numbers, end.value))

    def _list_rows(self) -> int:
        """A ranking that has been begun in pairs goes on in pairs, since those are paid for."""
        if not (self._lists and isinstance(self._lists.form, ListForm) and self._texts[1:]):
            return 0
        first = next(Ranker(0).best(range(len(self._texts)), None))
        if None not in self._run.session.recall(self._pairs.form, self._pair_items(first)):
            return 0
        return self._lists.form.list_rows(self._texts)

    def _result(self, group: Group, numbers: range, found: Ranking) -> tuple[list[Row], Batch]:
        failed = [at for at in numbers if at in self._ranker.failed]
        failures = [
            missing(row, self._node.task, self._ranker.failed[at].reason)
            for at in failed
            for row in group[self._texts[at]]
        ]
        texts: list[str | None] = [self._texts[at] for at in found.order]
        if not found.is_stopped:
            is_tolerated = self._node.task.on_error == "null"
            texts += [None, *(self._texts[at] for at in failed if is_tolerated)]
        return [row for text in texts for row in group.get(text, ())], failures

    async def _ask(self, questions: Sequence[Comparison | Shortlist]) -> list[Any]:
        lists = self._run.start(self._order([q for q in questions if isinstance(q, Shortlist)]))
        outcomes = await self._pairs.ask(self._pair_items(questions))
        verdicts = (o["better"] == "a" if isinstance(o, dict) else self._gap(o) for o in outcomes)
        orders = iter(await lists)
        return [next(orders if isinstance(q, Shortlist) else verdicts) for q in questions]

    def _pair_items(self, questions: Sequence[Comparison | Shortlist]) -> list[Parts]:
        pairs = [question for question in questions if isinstance(question, Comparison)]
        return [comparison(self._texts[pair.a], self._texts[pair.b]) for pair in pairs]

    async def _order(self, lists: list[Shortlist]) -> list[Any]:
        if not (lists and self._lists):
            return []
        requests = merged(lists, self._ranker.list_rows)
        items = [tuple(self._texts[row] for row in rows) for rows in requests]
        outcomes = await self._lists.ask(items)
        orders = [
            [rows[n - 1] for n in outcome["order"]]
            if isinstance(outcome, dict)
            else self._gap(outcome)
            for rows, outcome in zip(requests, outcomes, strict=True)
        ]
        self._watch(outcomes)
        return list(split(lists, requests, orders))

    def _watch(self, outcomes: Sequence[Outcome]) -> None:
        self._tried += len(outcomes)
        self._unreadable += sum(
            isinstance(o, Unanswered) and o.cause == "unreadable" for o in outcomes
        )
        if self._tried >= _LEAST_TRIED and 2 * self._unreadable > self._tried:
            self._lists, self._ranker.list_rows = None, 0
            self._run.note(
                f"The model could not order lists, so {self._node.task.name} compares pairs."
            )

    def _gap(self, outcome: Outcome) -> Unjudged | None:
        if isinstance(outcome, Stopped):
            self.stopped = outcome
            return None
        return Unjudged(outcome)
