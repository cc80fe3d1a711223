"""Which rows an operator's input may lack, so that it does not take unknown for "no"."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from rlmc.ir import nodes
from rlmc.ir.columns import columns_read, reader
from rlmc.ir.expressions import Expr, Ref
from rlmc.ir.rows import Row
from rlmc.planner.encoders import ROW_ERRORS, keyer
from rlmc.runtime.outcomes import Failure, Missing
from rlmc.runtime.run import Run


class Doubt:
    """A bound on the missing rows for each value of a key. With no key, all rows have one value.

    A failed row puts only its own key in doubt, if it had that key when it failed. Any other gap
    could stand for any rows.
    """

    def __init__(
        self,
        run: Run,
        source: nodes.Node,
        reads: Sequence[Expr] = (),
        key: Callable[[Row], str | None] = lambda row: "",
    ) -> None:
        self.key, self._run = key, run
        self._anywhere = 0.0
        self._by_key: dict[str | None, float] = defaultdict(float)
        self._traceable: dict[nodes.Node, tuple[dict[str, Callable[[Row], object]], float]] = {}
        """For a node below: how to read the key's columns from a row that failed there, and the
        most rows that it could have become."""
        names, rows = {name: name for name in columns_read(reads, run.schema(source))}, 1.0
        while isinstance(source, nodes.RowWise | nodes.Sort | nodes.Grouping):
            carried = source.carried(schema := run.schema(source.child))
            if not carried.keys() >= {*names.values()}:
                break
            names = {name: carried[old] for name, old in names.items()}
            rows = math.inf if source.adds_rows or isinstance(source, nodes.Grouping) else rows
            self._traceable[source] = {n: reader(old, schema) for n, old in names.items()}, rows
            source = source.child

    @staticmethod
    def by_columns(run: Run, source: nodes.Node, columns: Sequence[str]) -> "Doubt":
        return Doubt(run, source, [*map(Ref, columns)], keyer(columns, run.schema(source)))

    def __bool__(self) -> bool:
        return bool(self._anywhere or self._by_key)

    def add(self, gaps: Iterable[Missing]) -> None:
        for gap in gaps:
            if not (gap.tolerated or (isinstance(gap, Failure) and self._trace(gap))):
                self._anywhere = math.inf

    def rows(self, key: str | None = "") -> float:
        """The most rows with this key that can be missing, among the gaps so far."""
        return self._anywhere + self._by_key.get(key, 0)

    def _trace(self, failure: Failure) -> bool:
        node = self._run.origin(failure)
        if node is not None and node in self._traceable:
            readers, rows = self._traceable[node]
            with contextlib.suppress(*ROW_ERRORS):
                key = self.key({name: read(failure.row) for name, read in readers.items()})
                self._by_key[key] += rows
                return True
        return False
