"""What an estimate has counted so far, and what that says about all the rows."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.aggregates import FOLDS
from rlmc.ir.columns import reader
from rlmc.ir.rows import Row, Schema
from rlmc.ir.terms import operand
from rlmc.ir.values import identity
from rlmc.phrases import counted
from rlmc.planner.forecasts import percent, title
from rlmc.runtime.outcomes import Batch, Missing
from rlmc.runtime.run import Approximation, guarded
from rlmc.statistics.intervals import InterimLook, Interval, Measure, Tally

_INTERVALS_SAID = 6
_ROUNDING = 1e-9


@dataclass
class _Group:
    key: Row
    tallies: list[Tally]
    rows: int = 0


class Tallies:
    def __init__(self, node: nodes.Estimate, schema: Schema, measures: list[Measure]) -> None:
        self.node, self.measures = node, measures
        self._keys = {key: reader(key, schema) for key in node.by}
        self._terms = [operand(expr, schema) for _, _, expr in node.folds]
        self._whole = [
            FOLDS[fold].returns(term.type) is int
            for (_, fold, _), term in zip(node.folds, self._terms, strict=True)
        ]
        self._groups = {} if node.by else {identity(()): self._group({})}

    def add(self, rows: Batch) -> list[Missing]:
        failures: list[Missing] = []
        for _, (key, values) in guarded(self._read, rows, "agg", failures):
            if (name := identity(list(key.values()))) not in self._groups:
                self._groups[name] = self._group(key)
            group = self._groups[name]
            group.rows += 1
            for tally, value in zip(group.tallies, values, strict=True):
                tally.count += value is not None
                tally.total += value or 0
        return failures

    def estimates(self, look: InterimLook) -> "Estimates":
        """It stays as it is when more rows are added."""
        groups = [replace(g, tallies=list(map(copy, g.tallies))) for g in self._groups.values()]
        return Estimates(self, look, sorted(groups, key=lambda group: -group.rows))

    def _group(self, key: Row) -> _Group:
        return _Group(key, [Tally() for _ in self.measures])

    def _read(self, row: Row) -> tuple[Row, list[float | None]]:
        values = []
        for (_, fold, _), term, measure in zip(
            self.node.folds, self._terms, self.measures, strict=True
        ):
            if (value := term.evaluate(row)) is not None:
                value = 1 if fold == "count" else value if isinstance(value, int) else float(value)
                slack = _ROUNDING * max(abs(measure.least), abs(measure.most))
                if not measure.least - slack <= value <= measure.most + slack:
                    raise ValueError(f"{term.expr} is {value}, so it has no range to estimate in")
            values.append(value)
        return {name: read(row) for name, read in self._keys.items()}, values

    def intervals(self, group: _Group, look: InterimLook) -> list[Interval | None]:
        """None where every row was read and there was no value, as an exact run has it."""
        risk = look.risk_for_group(group.rows) if self.node.by else look.risk
        found: list[Interval | None] = []
        for at, tally in enumerate(group.tallies):
            if look.read == look.size and not (look.failed or tally.count):
                found.append(Interval(0, 0, 0) if self.node.folds[at][1] == "count" else None)
            else:
                interval = look.interval(self.measures[at], tally, risk / len(self.measures))
                found.append(_rounded(interval) if self._whole[at] else interval)
        return found


@dataclass(frozen=True)
class Estimates:
    """The estimates at one look."""

    tallies: Tallies
    look: InterimLook
    seen: list[_Group]
    """The largest first, whose counts are the last to become tight."""

    @property
    def groups(self) -> Iterator[tuple[Row, list[Interval | None]]]:
        return ((group.key, self.tallies.intervals(group, self.look)) for group in self.seen)

    @property
    def unseen(self) -> int | None:
        """The most rows in a group that is not among these."""
        return self.look.largest_unseen() if self.tallies.node.by else None

    def is_within(self, error: float) -> bool:
        size, measures = self.look.size, self.tallies.measures
        # A missing group reads as a total of 0, and as no mean at all.
        heaviest = max(1 if m.is_mean else max(map(abs, m.span)) for m in measures)
        return (self.unseen or 0) * heaviest <= error * size and all(
            not interval or interval.error <= error * (1 if measure.is_mean else size)
            for _, intervals in self.groups
            for measure, interval in zip(measures, intervals, strict=True)
        )

    def rows(self) -> Iterator[Row]:
        names = [name for name, _, _ in self.tallies.node.folds]
        for key, intervals in self.groups:
            yield key | {n: i and i.value for n, i in zip(names, intervals, strict=True)}

    def approximation(self) -> Approximation:
        node, look = self.tallies.node, self.look
        intervals = [
            {"column": title(*fold), "group": key, **vars(interval)}
            for key, found in self.groups
            for fold, interval in zip(node.folds, found, strict=True)
            if interval
        ]
        return {
            "operator": "agg",
            "kind": "estimate",
            "within": node.within,
            "confidence": node.confidence,
            "rows": look.size,
            "read": look.read,
            "intervals": intervals,
            "unseen": self.unseen,
            "message": self._message(intervals),
        }

    def _message(self, intervals: list[dict[str, Any]]) -> str:
        look = self.look
        if look.read == look.size and not look.failed:
            return f"The estimate read all of its {counted(look.size, 'row')}, so it is exact."
        said = [_sentence(**interval) for interval in intervals[:_INTERVALS_SAID]]
        if more := len(intervals) - len(said):
            said.append(f"--json has {counted(more, 'more interval')}")
        if self.unseen:
            said.append(f"a group that is not listed has at most {counted(self.unseen, 'row')}")
        return (
            f"Estimated from {look.read:,} of {counted(look.size, 'row')}. "
            f"With {percent(self.tallies.node.confidence)} confidence, {'; '.join(said)}."
        )


def _rounded(interval: Interval) -> Interval:
    value = interval.value if interval.value is None else round(interval.value)
    return Interval(value, math.floor(interval.low), math.ceil(interval.high))


def _sentence(column: str, group: Row, value: object, low: float, high: float) -> str:
    where = f" for {', '.join(f'{part!s:.40}' for part in group.values())}" if group else ""
    ends = [f"{end:,}" if isinstance(end, int) else f"{end:,.6g}" for end in (low, high)]
    return f"{column}{where} is from {ends[0]} to {ends[1]}"
