"""join, of every kind. The left side streams past the right."""

from collections.abc import Iterator

from rlmc.ir import nodes
from rlmc.ir.columns import ANY_COLUMN, prefixed, unprefixed
from rlmc.ir.rows import Row
from rlmc.runtime.operators.doubt import Doubt
from rlmc.runtime.operators.partners import Partners
from rlmc.runtime.outcomes import Batch, Missing, Stream
from rlmc.runtime.run import Run, guarded, operate
from rlmc.runtime.streams import flow

_OVERTIME_PAIRS = 200_000  # for a halted run: its answered rows get through, a huge join does not


@operate.register
async def join(node: nodes.Join, run: Run, left: Stream, right: Stream) -> Stream:
    work, overtime = _Join(node, run), 0

    def joined(batch: Batch) -> Iterator[Row | Missing]:
        nonlocal overtime
        for row in batch:
            yield from work.rows_for(row) if type(row) is dict else [row]
            if run.halted and (overtime := overtime + work.partners.widest) > _OVERTIME_PAIRS:
                work.doubt.add([run.halted])
                yield run.halted
                return

    async for batch in work.partners.open(work.watching(left), right):
        async for result in flow(joined(batch)):
            yield result
    if "right" in node.kind.unmatched:
        async for result in flow(work.unmatched_right()):
            yield result


class _Join:
    def __init__(self, node: nodes.Join, run: Run) -> None:
        self.partners = Partners(node, run, [lambda _: ""] * 2)
        self.doubt = Doubt(run, node.left, [key for key, _ in node.equal], self.partners.keys[0])
        """Which left rows may be missing."""
        self._node, self._run, self._kind = node, run, node.kind
        self._names = column_origins(node, run)
        self._merged = node.merged(*run.plan.catalog.inputs(node))
        self._matched = bytearray()
        """For each right row, whether it has had a partner."""

    async def watching(self, left: Stream) -> Stream:
        async for batch in left:
            if "right" in self._kind.unmatched:
                self.doubt.add([row for row in batch if type(row) is not dict])
            yield batch

    def rows_for(self, row: Row) -> Iterator[Row | Missing]:
        failures: list[Missing] = []
        if self._kind.pairs:
            mine, other = prefixed("left", row), None
            self._matched = self._matched or bytearray(self.partners.count)
            for other, _, position in self.partners.each(row, failures):
                self._matched[position] = True
                yield self._named(mine | other)
            is_matched = other is not None
        elif is_matched := self.partners.exist(row, failures):
            yield from [row] if self._kind.matched else []
            # One match settles the row, so failures of its other pairs do not matter.
            return
        yield from failures
        if failures:
            self._doubt_keyless(row)
        elif not is_matched and "left" in self._kind.unmatched:
            if self.partners.are_known(row):
                yield self._named(mine) if self._kind.pairs else row
            else:
                self._run.note_withheld(self._node, "unmatched")

    def unmatched_right(self) -> Iterator[Row]:
        matched = self._matched or bytes(self.partners.count)
        for other, _, position in self.partners:
            if matched[position]:
                continue
            if position in self.partners.untested or self._may_lack_partner(other):
                self._run.note_withheld(self._node, "unmatched")
            else:
                yield self._named(other) | {key: other[f"right.{key}"] for key in self._merged}

    def _may_lack_partner(self, other: Row) -> bool:
        """Whether a left row that is missing could be this right row's partner."""
        if not self.doubt:
            return False
        key = self.partners.keys[1]({unprefixed(name): value for name, value in other.items()})
        return key is not None and self.doubt.rows(key) > 0

    def _doubt_keyless(self, row: Row) -> None:
        """A left row whose key cannot be computed could be any right row's partner."""
        failures: list[Missing] = []
        list(guarded(self.partners.keys[0], [row], "join", failures))
        self.doubt.add(failures)

    def _named(self, pair: Row) -> Row:
        return {name: pair.get(origin) for name, origin in self._names.items()}


def column_origins(node: nodes.Pairing, run: Run) -> dict[str, str]:
    """Without the mark that stands for the unknown columns of an empty side."""
    origins = node.origins(*run.plan.catalog.inputs(node))
    return {name: origin for name, origin in origins.items() if ANY_COLUMN not in name}
