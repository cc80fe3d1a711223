"""Windows, and the first rows of each group. A row is left out if a missing one could change it."""

from contextlib import aclosing
from typing import Any, cast

from rlmc.ir import nodes
from rlmc.ir.rows import Row
from rlmc.ir.terms import term
from rlmc.ir.values import identity
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.outcomes import Batch, Missing, Stream
from rlmc.runtime.run import Run, consume, failure, operate
from rlmc.runtime.spool import SpilledDict, SpilledList
from rlmc.runtime.streams import flow


@operate.register
async def group_limit(node: nodes.GroupLimit, run: Run, rows: Stream) -> Stream:
    doubt, counts = Doubt.by_columns(run, node.child, node.by), SpilledDict(run.spool())
    async for batch in rows:
        kept: Batch = []
        for row in batch:
            if type(row) is not dict:
                doubt.add([row])
                kept.append(row)
            elif (before := counts.get(key := doubt.key(row), 0)) < node.n:
                counts[key] = before + 1
                if before + doubt.rows(key) < node.n:
                    kept.append(row)
                else:
                    run.note_withheld(node, f"among the first {node.n:,} of their group")
        yield kept


@operate.register
async def window(node: nodes.Window, run: Run, rows: Stream) -> Stream:
    """One that only looks back streams. Any other keeps its rows on disk until it has seen all."""
    groups = _Groups(node, run)
    if node.streams(0):
        async for batch in rows:
            yield groups.settle([groups.look_back(row) for row in batch])
        return
    waiting = SpilledList(run.spool())

    async def first_pass() -> Stream:
        async for batch in rows:
            entries = [groups.look_back(row) for row in batch]
            waiting.add([entry for entry in entries if type(entry) is tuple])
            yield [e[0] if type(e) is tuple else e for e in entries]

    async with aclosing(operate(node.totals, run, first_pass())) as totals:
        yield groups.settle(await consume(totals, groups.keep_totals))
    async for batch in flow(waiting):
        yield groups.settle(batch)


Entry = tuple[Row, str | None, int, Row]
"""A row, its group's key, its number in that group, and the columns that earlier rows settle."""


class _Groups:
    def __init__(self, node: nodes.Window, run: Run) -> None:
        self._node, self._run = node, run
        self._doubt = Doubt.by_columns(run, node.child, node.by)
        self._calls = [(n, f, term(e, run.schema(node.child)).evaluate) for n, f, e in node.calls]
        self._blank = dict.fromkeys(node.writes)
        self._folds = [name for name, _, _ in node.totals.folds]
        self._leads = [name for name, function, _ in node.calls if function == "lead"]
        self._latest, self._totals, self._ahead = (SpilledDict(run.spool()) for _ in range(3))

    def look_back(self, row: Any) -> Entry | Missing:
        if type(row) is not dict:
            return cast(Missing, row)
        try:
            own = {name: evaluate(row) for name, _, evaluate in self._calls}
        except ROW_ERRORS as error:
            return failure(row, "derive", error)
        number, before = self._latest.get(key := self._doubt.key(row), (0, self._blank))
        self._latest[key] = number + 1, own
        if self._leads:
            self._ahead[f"{number} {key}"] = {name: own[name] for name in self._leads}
        numbers = {
            name: number + 1 for name, function, _ in self._calls if function == "row_number"
        }
        lags = {name: before[name] for name, function, _ in self._calls if function == "lag"}
        return row, key, number + 1, numbers | lags

    def keep_totals(self, groups: Batch) -> None:
        for group in groups if self._folds else ():
            key = identity([group[name] for name in self._node.by])
            self._totals[key] = {name: group[name] for name in self._folds}

    def settle(self, entries: Batch) -> Batch:
        settled: Batch = []
        for entry in entries:
            if type(entry) is not tuple:
                self._doubt.add([entry])
                settled.append(entry)
            elif self._doubt.rows(entry[1]):
                self._run.note_withheld(self._node, "given the right values")
            else:
                row, key, number, behind = entry
                ahead = self._ahead.get(f"{number} {key}", {}) | self._totals.get(key, {})
                settled.append(row | self._blank | behind | ahead)
        return settled
