"""Nodes that pair the rows of two inputs, and the kinds of join."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlmc.errors import Refused
from rlmc.ir.columns import ANY_COLUMN, columns_read, prefixed, renamed, side_of, unprefixed
from rlmc.ir.expressions import Expr, paths, rename
from rlmc.ir.nodes.base import Node
from rlmc.ir.rows import Schema
from rlmc.ir.terms import comparable, condition, operand
from rlmc.ir.types import bare

SIDES = ("left", "right")


@dataclass(frozen=True)
class JoinKind:
    pairs: bool
    """Whether the result has both sides' columns. If not, it is some of the left rows."""
    matched: bool
    """Whether a left row that has a partner is in the result."""
    unmatched: tuple[str, ...]
    """The sides whose rows are in the result when they have no partner."""
    filtered_first: tuple[str, ...]
    """The sides to which a filter on the result may move."""
    narrowed_first: tuple[str, ...]
    """The sides to which a one-sided part of `on` may move."""

    @property
    def is_pairwise(self) -> bool:
        """Whether each pair is in the result or not, whatever the other pairs are."""
        return self.filtered_first == SIDES


_LEFT, _RIGHT = SIDES[:1], SIDES[1:]
JOIN_KINDS = {
    "inner": JoinKind(True, True, unmatched=(), filtered_first=SIDES, narrowed_first=SIDES),
    "left": JoinKind(True, True, unmatched=_LEFT, filtered_first=_LEFT, narrowed_first=_RIGHT),
    "outer": JoinKind(True, True, unmatched=SIDES, filtered_first=(), narrowed_first=()),
    "semi": JoinKind(False, True, unmatched=(), filtered_first=_LEFT, narrowed_first=SIDES),
    "anti": JoinKind(False, False, unmatched=_LEFT, filtered_first=_LEFT, narrowed_first=_RIGHT),
}


class Pairing(Node):
    """The pairs of rows on which every `equal` pair agrees and `on` holds."""

    left: Node
    right: Node
    how: str = field(default="inner", kw_only=True)
    on: Expr | None = field(default=None, kw_only=True)
    equal: tuple[tuple[Expr, Expr], ...] = field(default=(), kw_only=True)
    """Hash keys: an expression over a left row and one over a right row, without prefixes."""
    shared: tuple[str, ...] = field(default=(), kw_only=True)
    """Key columns that both sides have. With them, only clashing names get a prefix."""

    @property
    def kind(self) -> JoinKind:
        return JOIN_KINDS[self.how]

    def schema(self, *inputs: Schema) -> Schema:
        pair = both_sides(*inputs)
        for keys in self.equal:
            comparable(*map(operand, keys, inputs))
        if self.on:
            condition(self.on, pair, "on")
        schema = {name: pair[origin] for name, origin in self.origins(*inputs).items()}
        for key in self.merged(*inputs):
            if bare(inputs[0][key]) != bare(inputs[1][key]):
                schema[key] = Any
        return schema

    def shown(self) -> Iterable[object]:
        hashed = [f"{a}" if a == b else f"{a} = {b}" for a, b in self.equal]
        yield f"hash on {' and '.join(hashed)}" if hashed else ""
        yield f"on {self.on}" if self.on else ""
        yield self.how.removeprefix("inner")

    def streams(self, position: int) -> bool:
        return position == 0

    def claims_absence(self, position: int) -> bool:
        return position == 1 or "right" in self.kind.unmatched

    def origins(self, *inputs: Schema) -> dict[str, str]:
        """Each of its columns, with the `left.x` or `right.x` that it comes from."""
        if not self.kind.pairs:
            return {name: f"left.{name}" for name in inputs[0]}
        if not self.shared:
            return {name: name for name in both_sides(*inputs)}
        common = inputs[0].keys() & inputs[1].keys()
        keys, clashing = common & set(self.shared), common - set(self.shared)
        origins: dict[str, str] = {}
        for name in both_sides(*inputs):
            if side_of([name]) == "right" and unprefixed(name) in keys:
                continue
            column = name if unprefixed(name) in clashing else unprefixed(name)
            if origins.setdefault(column, name) != name and ANY_COLUMN not in column:
                raise Refused(
                    f"The join would have two columns named {column!r}. Rename or drop one with "
                    "select() first."
                )
        return origins

    def merged(self, *inputs: Schema) -> list[str]:
        """The key columns that come from the right side where there is no left row."""
        keys = self.shared if "right" in self.kind.unmatched else ()
        return [key for key in keys if all(key in schema for schema in inputs)]

    def needs(self, above: set[str], *inputs: Schema) -> list[set[str]]:
        if self.expressions is None:
            return super().needs(above, *inputs)
        origins = self.origins(*inputs)
        wanted = {origins[name] for name in above & origins.keys()}
        wanted |= columns_read(self.expressions, both_sides(*inputs))
        # A join on keys names its columns by which ones clash, so those must stay.
        is_named = self.shared and self.kind.pairs
        clashing = inputs[0].keys() & inputs[1].keys() if is_named else set()
        return [
            {unprefixed(name) for name in wanted if side_of([name]) == side}
            | columns_read([keys[at] for keys in self.equal], inputs[at])
            | clashing
            for at, side in enumerate(SIDES)
        ]

    def pushed(self, test: Expr, total: bool, *inputs: Schema) -> dict[int, Expr]:
        test = renamed(test, self.origins(*inputs))
        side = side_of(paths(test))
        if not total or self.is_opaque or side not in self.kind.filtered_first:
            return {}
        return {SIDES.index(side): rename(test, unprefixed)} if self.may_shrink(side) else {}

    def passes(self, column: str) -> dict[int, str]:
        if not self.kind.pairs:
            return {0: column}
        side = side_of([column])
        if self.shared:
            return dict.fromkeys((0, 1), unprefixed(column) if side else column)
        return {SIDES.index(side): unprefixed(column)} if side else {}

    def may_shrink(self, side: str) -> bool:
        """Whether pairs stay as they are when other rows of this side go."""
        return False


class Join(Pairing):
    name = "join"

    @property
    def expressions(self) -> Sequence[Expr]:
        """Those over a pair. The hash keys are over one side each."""
        return [self.on] if self.on else []

    def claims_absence(self, position: int) -> bool:
        return SIDES[1 - position] in self.kind.unmatched

    def may_shrink(self, side: str) -> bool:
        return True


def both_sides(left: Schema, right: Schema) -> dict[str, Any]:
    return prefixed("left", left) | prefixed("right", right)
