"""Plain operators that read all of their input first: sort and agg."""

from collections.abc import Callable, Iterator
from typing import Any

from rlmc.ir import nodes
from rlmc.ir.aggregates import FOLDS, Fold
from rlmc.ir.columns import reader
from rlmc.ir.expressions import Expr
from rlmc.ir.rows import Row, Schema
from rlmc.ir.terms import operand, term
from rlmc.ir.values import identity
from rlmc.planner.encoders import ROW_ERRORS
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.outcomes import Batch, Missing, Stream
from rlmc.runtime.run import Run, consume, failure, guarded, operate
from rlmc.runtime.spool import sort_key
from rlmc.runtime.streams import flow

_GROUPS_IN_MEMORY = 20_000


@operate.register
async def sort(node: nodes.Sort, run: Run, rows: Stream) -> Stream:
    keys = [term(key, run.schema(node)).evaluate for key, _ in node.keys]
    spool = run.spool(2 * len(keys))
    kinds: dict[int, type] = {}

    def key_of(row: Row) -> list[Any]:
        found = [part for key in keys for part in sort_key(key(row))]
        for at, value in enumerate(found[::2]):
            if value is not None and kinds.setdefault(at, type(value)) is not type(value):
                raise TypeError(f"{node.keys[at][0]} mixes values that have no common order")
        return found

    def take(batch: Batch) -> list[Missing]:
        failures: list[Missing] = []
        spool.add((key, row) for row, key in guarded(key_of, batch, "sort", failures))
        return failures

    yield await consume(rows, take)
    async for batch in flow(spool.ordered([down for _, down in node.keys for _ in range(2)])):
        yield batch


@operate.register
async def aggregate(node: nodes.Aggregate, run: Run, rows: Stream) -> Stream:
    """The first groups are folded as rows arrive. The rows of any later ones wait on disk."""
    folder, overflow = _Folder(node, run), run.spool()
    groups = {} if node.by else {identity(()): folder.start({})}

    def take(batch: Batch) -> list[Missing]:
        failures: list[Missing] = []
        later = []
        for row, key in guarded(folder.key, batch, "agg", failures):
            if key not in groups and len(groups) < _GROUPS_IN_MEMORY:
                groups[key] = folder.start(row)
            if key in groups:
                failures += folder.add(groups[key], row)
            else:
                later.append(((key,), row))
        overflow.add(later)
        return failures

    def results() -> Iterator[Row | Missing]:
        yield from map(folder.finish, groups.values())
        for key in overflow.keys():  # noqa: SIM118
            group = None
            for row in overflow.get(key):
                group = group or folder.start(row)
                folder.doubt.add(failures := folder.add(group, row))
                yield from failures
            yield folder.finish(group or {})

    yield (gaps := await consume(rows, take))
    folder.doubt.add(gaps)
    async for batch in flow(results()):
        yield batch


class _Folder:
    """A group is a row that holds its keys, and each fold's state under the fold's name."""

    def __init__(self, node: nodes.Aggregate, run: Run) -> None:
        schema, self.doubt = run.schema(node.child), Doubt.by_columns(run, node.child, node.by)
        self._keys = {key: reader(key, schema) for key in node.by}
        self._folds = [(name, FOLDS[fold]) for name, fold, _ in node.folds]
        # Steps that cannot be undone go last, when nothing is left that could fail.
        ordered = sorted(node.folds, key=lambda each: bool(FOLDS[each[1]].item))
        self._steps = [(name, FOLDS[fold]) for name, fold, _ in ordered]
        self._arguments = [_argument(FOLDS[fold], expr, schema) for _, fold, expr in ordered]

    def key(self, row: Row) -> str:
        return identity([read(row) for read in self._keys.values()])

    def start(self, row: Row) -> Row:
        keys = {name: read(row) for name, read in self._keys.items()}
        return keys | {name: fold.start() for name, fold in self._folds}

    def add(self, group: Row, row: Row) -> tuple[Missing, ...]:
        """A row counts in every fold, or in none if it fails."""
        states = {}
        try:
            values = [evaluate(row) for evaluate in self._arguments]
            for (name, fold), value in zip(self._steps, values, strict=True):
                if value is not None or not fold.skips_none:
                    states[name] = fold.step(group[name], value)
        except ROW_ERRORS as error:
            return (failure(row, "agg", error),)
        group |= states
        return ()

    def finish(self, group: Row) -> Row:
        row = group | {name: fold.finish(group[name]) for name, fold in self._folds}
        if self.doubt and self.doubt.rows(identity([group[name] for name in self._keys])):
            row |= {name: None for name, fold in self._folds if row[name] is fold.needs_all}
        return row


def _argument(fold: Fold, expr: Expr, schema: Schema) -> Callable[[Row], Any]:
    evaluate, item = (operand if fold.takes else term)(expr, schema).evaluate, fold.item
    return (lambda row: item(evaluate(row))) if item else evaluate
